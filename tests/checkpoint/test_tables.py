"""A release's models of a table open here, predict what they did, and go on."""

import gzip
import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast.cli import main
from tests.checkpoint.table_cases import COMMANDS, CUT, MODELS, ROWS, csv, outputs, rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FILES = sorted(Path(__file__).parent.glob("tables/*.pickle.gz"))
OPENERS = {"checkpoint": lambda data: of.load(io.BytesIO(data)), "pickle": pickle.loads}


@pytest.fixture(scope="module", params=FILES, ids=lambda path: path.name)
def release(request):
    return pickle.loads(gzip.decompress(request.param.read_bytes()))


@pytest.mark.parametrize("form", OPENERS)
@pytest.mark.parametrize("name", MODELS)
def test_a_kept_model_predicts_what_it_did_and_goes_on(release, name, form):
    kept, (_, target, feed), X = release["models"][name], MODELS[name], rows(CUT - 50, CUT + 150)
    model = OPENERS[form](kept[form])
    for one in model, pickle.loads(pickle.dumps(model)):
        assert [one.estimate, *one.interval()] == pytest.approx(kept["shown"], rel=1e-12)
        assert outputs(one, X) == pytest.approx(kept["predicted"], rel=1e-11)
        singly = [[*one.predict_proba_one(x).values()] if one.classes_ else [one.predict_one(x)] for x in X]
        assert np.ravel(singly) == pytest.approx(kept["predicted"], rel=1e-11)
    feed(model, target, CUT, ROWS)
    assert model.steps + model.waiting == ROWS and model.estimate == pytest.approx(kept["final"], rel=0.05)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_kept_command_predicts_what_it_did_and_resumes(release, name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    kept = release["commands"][name]
    for file in kept.keys() & {"checkpoint", "model"}:
        Path(file).write_bytes(kept[file])
    Path("table.csv").write_text(csv(CUT + 150), "utf-8")
    for file in ("model", "checkpoint") if "model" in kept else ():
        assert main(["predict", file, "table.csv"]) == 0
        lines = capsys.readouterr().out.splitlines()[-200:], kept["predicted"]
        found, expected = ([float(line.rpartition(",")[2]) for line in side] for side in lines)
        assert found == pytest.approx(expected, rel=1e-11)

    Path("table.csv").write_text(csv(ROWS), "utf-8")
    assert main([*COMMANDS[name], "--checkpoint", "checkpoint", "--json"]) == 0
    out, err = capsys.readouterr()
    result, part = json.loads(out), "estimates" if "model" in kept else "metrics"
    assert f"after {CUT:,} rows" in err and result["rows"] == ROWS
    for key in result[part].keys() - {"oeuvre"}:
        assert result[part][key]["value"] == pytest.approx(kept["result"][part][key]["value"], rel=0.05)
