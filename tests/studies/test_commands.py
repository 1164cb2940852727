"""Study files, `oeuvre study` and `oeuvre experiments`."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast.cli import main
from oeuvre_fast.studies import LinearRegression, Results, Study, Sweep, Table, Tuned
from oeuvre_fast.studies._storage import settings_of

ROOT = Path(__file__).parents[2]
FILE = """
seeds = 20
steps = 300

[[streams]]
type = "LinearRegression"
features = 3

[[learners]]
type = "OGD"
learning_rate = 0.05

[[estimators]]
type = "Oeuvre"

[[estimators]]
type = "SlidingWindow"
tune = { size = [10, 100] }
"""


def write(folder, text=FILE):
    (folder / "s.toml").write_text(text)
    return str(folder / "s.toml")


def test_the_command_gives_what_python_gives(tmp_path, capsys):
    expected = Study(
        streams=LinearRegression(features=3),
        learners=of.OGD(learning_rate=0.05),
        estimators=[of.Oeuvre(), Tuned(of.SlidingWindow, size=[10, 100])],
        seeds=20,
        steps=300,
    ).run()
    assert main(["study", write(tmp_path), "--format", "csv"]) == 0
    assert capsys.readouterr().out == f"{expected}\n"
    folder = tmp_path / "s-results"
    assert Results.load(folder) == expected
    assert {"summary.csv", "summary.png", "over_time.png"} < {path.name for path in folder.iterdir()}
    assert main(["study", write(tmp_path), "--json", "--no-figures"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["summary"] == expected.summary.to_pylist() and "already finished" in err
    assert main(["study", write(tmp_path, FILE.replace("0.05", "0.06")), "--no-figures"]) == 1
    assert "other settings" in capsys.readouterr().err


def test_a_file_can_nest_learners_and_losses_and_read_a_table_beside_it(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{i}.5,{i}.25\n" for i in range(30)))
    text = """
        streams = [{ name = "t", type = "Table", path = "t.csv", target = "y", drift = "sudden" }]
        learners = [{ type = "Standardised", learner = { type = "OGD", loss = { type = "Huber", delta = 2 } } }]
        estimators = [{ name = "rate", type = "Oeuvre", stability = "learner" }, { type = "EMA", tune = true }]
    """
    learner = of.Standardised(of.OGD(loss=of.Huber(2)))
    expected = Study(
        streams={"t": Table.read(tmp_path / "t.csv", target="y", drift="sudden")},
        learners=learner,
        estimators={"rate": of.Oeuvre(stability=learner.stability), "EMA": Tuned(of.EMA)},
    )
    assert settings_of(Study.read(write(tmp_path, text))._plan) == settings_of(expected._plan)
    assert len(Study.read(ROOT / "examples/study.toml")._plan.cells) == 4


SWEEPS = """
seeds = 4
steps = 300
log_points = 5
burn_in = 10
anytime = true
keep_runs = true

[[streams]]
type = "LinearRegression"
drift = "sudden"
sweep = { features = [2, 3] }

[[learners]]
type = "OGD"

[[estimators]]
name = "ours"
type = "Oeuvre"

[[estimators]]
type = "Monitor"
sweep = { alpha = [0.1, 0.01] }
"""


def test_the_command_sweeps_extends_compares_and_publishes_as_python_does(tmp_path, capsys, monkeypatch):
    expected = Study(
        streams=Sweep(LinearRegression, drift="sudden", features=[2, 3]),
        learners=of.OGD(),
        estimators={"ours": of.Oeuvre(), "Monitor": Sweep(of.Monitor, alpha=[0.1, 0.01])},
        **{"seeds": 7, "steps": 300, "log_points": 5, "burn_in": 10, "anytime": True, "keep_runs": True},
    ).run()
    monkeypatch.chdir(tmp_path)
    command = ["study", write(tmp_path, SWEEPS), "--no-figures"]
    assert main(command) == 0
    capsys.readouterr()
    command += ["--seeds", "7", "--select", "alpha=0.1", "--paired", "ours", "Monitor"]
    publish = "--table t.tex --columns rmse,delay --plot f.svg --x features --width column --log-x --no-bands"
    assert main([*command, *publish.split(), "--json"]) == 0
    out, err = capsys.readouterr()
    part = expected.select(alpha=0.1)
    assert "Resuming after 8 of 14 runs" in err and Results.load("s-results") == expected
    assert json.loads(out)["paired"] == part.paired("ours", "Monitor").to_pylist()
    assert Path("t.tex").read_text() == part.to_latex(["rmse", "delay"])
    assert 'width="234pt"' in Path("f.svg").read_text()
    assert main(command) == 0
    assert capsys.readouterr().out.count(" of 7 runs") == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--paired a b", "keep_runs = true"),
        ("--table t.txt", ".md or .tex"),
        ("--x features", "needs --plot"),
        ("--select features", "KEY=VALUE"),
    ],
)
def test_flags_that_cannot_be_met_are_refused_before_any_work(tmp_path, capsys, flags, message):
    assert main(["study", write(tmp_path), *flags.split()]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "s-results").exists()


def test_a_file_can_sweep_within_a_wrapper_and_beside_tuning(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{i}.5,{i}.25\n" for i in range(30)))
    text = """
        streams = [{ type = "Table", path = "t.csv", target = "y", sweep = { standardise = [true, false] } }]
        learners = [{ type = "Averaged", learner = { type = "OGD", sweep = { power = [0.3, 0.6] } } }]
        [[estimators]]
        type = "Oeuvre"
        stability = "learner"
        loss_range = [0, 9]
        sweep = { stability_constant = [1, 2] }
        [[estimators]]
        name = "tuned"
        type = "Oeuvre"
        tune = { loss_std = [1, 2] }
        sweep = { stability = ["1/t"] }
    """
    cells = Study.read(write(tmp_path, text))._plan.cells
    grid = [(cell.stream.standardise, cell.learner.learner.power) for cell in cells]
    assert grid == [(True, 0.3), (True, 0.6), (False, 0.3), (False, 0.6)]
    rate = cells[1].learner.stability
    expected = [of.Oeuvre(stability=rate, stability_constant=c, loss_range=(0, 9)) for c in (1, 2)]
    expected += [of.Oeuvre(stability="1/t", loss_std=std) for std in (1, 2)]
    assert repr(cells[1].estimators) == repr(expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "seds", "unknown key 'seds'; did you mean 'seeds'?"),
        ("[[streams]]", "[[stream]]", "unknown key 'stream'; did you mean 'streams'?"),
        ("learning_rate", "learning_rat", "number 1: unknown key 'learning_rat'; did you mean 'learning_rate'?"),
        ("features", "featurs", "unknown key 'featurs'; did you mean 'features'?"),
        ("size", "sise", "number 2: tune: unknown key 'sise'; did you mean 'size'?"),
        ('type = "OGD"', 'tpye = "OGD"', "unknown key 'tpye'; did you mean 'type'?"),
        ('type = "OGD"', "", "'type' is missing"),
        ('"Oeuvre"', '"oeuvr"', "unknown type 'oeuvr'; did you mean 'Oeuvre'?"),
        ('"OGD"', '"os.system"', "unknown type 'os.system'"),
        ('"OGD"', '"evaluate"', "unknown type 'evaluate'"),
        ('"Oeuvre"', '"Oeuvre"\nstability = "lambda t: 1 / t"', "stability must be one of"),
        ("0.05", '"0.01 * 5"', "learning_rate must be a finite number"),
        ("[10, 100]", "10", "must be a list"),
        ("[10, 100]", "[10, -1]", "size must be a whole number"),
        ("[[learners]]", "[learners]", "tables headed [[learners]]"),
        ("steps = 300", "steps = ", "not TOML"),
        ("steps = 300", 'anytime = "yes"', "anytime must be true or false"),
        ("features = 3", "sweep = { features = 3 }", "sweep must list the values"),
        ("features = 3", "sweep = { feature = [3] }", "sweep: unknown key 'feature'; did you mean 'features'?"),
        ("features = 3", "features = 3\nsweep = { features = [4] }", "features is also given outside sweep"),
        ("features = 3", "sweep = { features = [3, 0] }", "number 1: features must be a whole number"),
        ('"LinearRegression"\nfeatures = 3', '"Table"', "needs its file"),
    ],
)
def test_a_fault_in_a_file_is_named_before_any_work(tmp_path, capsys, old, new, message):
    assert main(["study", write(tmp_path, FILE.replace(old, new))]) == 1
    error = capsys.readouterr().err
    assert message in error and "s.toml" in error and error.count("\n") == 1
    assert not (tmp_path / "s-results").exists()


# The command, saving after every block, and stuck from the block that starts at a given seed.
STUCK = """
import sys, time
from oeuvre_fast.cli import main
from oeuvre_fast.studies import _storage as storage
from oeuvre_fast.studies import _study as study

def run_block(plan, index, seeds, cancelled, run=study.run_block, stuck_at=int(sys.argv.pop())):
    while seeds[0] >= stuck_at and not cancelled[0]:
        time.sleep(0.01)
    return run(plan, index, seeds, cancelled)

storage._SAVE_SECONDS, study.run_block = 0, run_block
sys.exit(main())
"""


def runs_saved(progress):
    if not progress.exists():
        return 0
    with np.load(progress) as saved:
        return saved["sums_0"][0, 0, 0, 0]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_study_resumes_after_a_kill_and_after_ctrl_c(tmp_path):
    path, progress = write(tmp_path), tmp_path / "s-results/progress.npz"
    expected = Study.read(path).run()
    for number, stuck_at in (signal.SIGKILL, 5), (signal.SIGINT, 12):
        process = subprocess.Popen(
            [sys.executable, "-c", STUCK, "study", path, str(stuck_at)],
            cwd=ROOT,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
        )
        while process.poll() is None and runs_saved(progress) != stuck_at:
            time.sleep(0.05)
        process.send_signal(number)
        error = process.communicate()[1]
    assert process.returncode == 130
    assert "Resuming after 5 of 20 runs" in error and "Interrupted after 12 of 20 runs" in error
    assert Study.read(path).run(progress.parent) == expected


def test_experiments_write_tables_and_figures(tmp_path, capsys):
    rows = "".join(f"{i % 3}.{i},{i % 7}.5,{'abc'[i % 3]}\n" for i in range(90))
    (tmp_path / "t.csv").write_text("u,v,label\n" + rows)
    only = ["--only", "expert-advice", "--only", "network-on-table"]
    command = ["experiments", "--out", str(tmp_path), "--seeds", "2", "--table", str(tmp_path / "t.csv"), "--json"]
    assert main(command + only) == 0
    reports = json.loads(capsys.readouterr().out)
    assert list(reports) == ["expert-advice", "network-on-table"]
    for name, report in reports.items():
        assert report["summary"] == Results.load(tmp_path / name).summary.to_pylist()
        assert all(row["runs"] == 2 and row["rmse"] > 0 for row in report["summary"])
        assert (tmp_path / name / "summary.png").exists()
    assert main(["experiments", "--only", "expert-advise"]) == 2
    assert "Did you mean" in capsys.readouterr().err
