"""Every public object continues from a checkpoint as if nothing had happened, also from one kept on disk."""

import json
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast._core.component import Component
from oeuvre_fast.checkpoint import FORMAT_VERSION
from oeuvre_fast.cli import main
from tests.checkpoint.cases import (
    CASES,
    CUT,
    LAST_WITH_A_MOVING_SCALE,
    LAST_WITH_ANOTHER_BLEND,
    ROWS,
    RUN_FLAGS,
    WITH_A_BLEND,
    assert_goes_on,
    assert_predicts_as_it_did,
    make_stream,
    part,
    shown,
    table,
)

pytestmark = pytest.mark.filterwarnings("ignore::oeuvre_fast.DependenceWarning")

KEPT = [Path(__file__).parent / f"version-{version}" for version in range(1, FORMAT_VERSION + 1)]


def test_every_public_kind_has_a_case():
    public = {getattr(of, name) for name in of.__all__ if isinstance(getattr(of, name), type)}
    stateful = {cls for cls in public if issubclass(cls, Component) and cls._get_state is not Component._get_state}
    assert stateful == {type(make()) for make, _ in CASES.values()}


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_object_continues_with_the_same_numbers(name, tmp_path):
    make, advance = CASES[name]
    stream, path = make_stream(), tmp_path / "a.ckpt"
    plain, saved = make(), make()
    cuts = [0, 1, *sorted(np.random.default_rng(len(name)).integers(2, CUT, 2)), CUT, ROWS]
    for start, stop in pairwise(cuts):
        of.save(saved, path)
        saved = of.load(path)
        np.testing.assert_array_equal(
            advance(saved, part(stream, start, stop)), advance(plain, part(stream, start, stop))
        )
    assert type(saved) is type(plain) and repr(saved) == repr(plain)


@pytest.mark.parametrize("folder", KEPT, ids=lambda folder: folder.name)
def test_kept_objects_continue_with_the_same_numbers(folder):
    kept = of.load(folder / "objects.ckpt")
    assert len(kept["objects"]) >= 25
    for name, one in kept["objects"].items():
        if folder in KEPT[:LAST_WITH_A_MOVING_SCALE]:
            assert_predicts_as_it_did(folder.name, name, one, kept["rest"])
        assert_goes_on(name, 1 + KEPT.index(folder), CASES[name][1](one, kept["rest"]), kept["expected"][name])


@pytest.mark.parametrize("folder", KEPT[:LAST_WITH_ANOTHER_BLEND], ids=lambda folder: folder.name)
def test_a_kept_blend_shows_the_numbers_that_it_was_saved_with(folder):
    objects = of.load(folder / "objects.ckpt")["objects"]
    expected = json.loads((folder / "shown.json").read_text())  # by a commit that still had that blend
    assert set(expected) | {"comparison"} == set(WITH_A_BLEND) & set(objects) | {"comparison"}
    for name, numbers in expected.items():
        np.testing.assert_allclose(shown(objects[name]), numbers, 1e-12, err_msg=name)


def test_a_kept_interval_is_shown_as_it_was_saved_until_the_next_step():
    estimator = of.load(KEPT[0] / "objects.ckpt")["objects"]["oeuvre guaranteed"]
    assert estimator.interval()[0] < 0
    estimator.update(0.2, 0.2)
    assert estimator.interval()[0] == 0


@pytest.mark.parametrize("name", CASES)
def test_the_numbers_compared_would_show_a_lost_state(name):
    make, advance = CASES[name]
    stream, continued = make_stream(), make()
    advance(continued, part(stream, 0, CUT))
    rest = part(stream, CUT, ROWS)
    assert not np.array_equal(advance(continued, rest), advance(make(), rest))


@pytest.mark.parametrize("folder", KEPT, ids=lambda folder: folder.name)
def test_a_kept_run_resumes(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(folder / "run.ckpt", tmp_path)
    Path("table.csv").write_text(table(ROWS))
    assert main(["run", "table.csv", *RUN_FLAGS, "--checkpoint", "run.ckpt"]) == 0
    out, err = capsys.readouterr()
    result, expected = json.loads(out), json.loads((folder / "run.json").read_text())
    assert f"after {CUT} rows" in err and result["rows"] == ROWS
    close = 0.03 if folder in KEPT[:LAST_WITH_A_MOVING_SCALE] else 1e-9
    for name, estimate in expected["estimates"].items():
        is_another = name == "blended" and folder in KEPT[:LAST_WITH_ANOTHER_BLEND]
        assert result["estimates"][name] == pytest.approx(estimate, rel=0.2 if is_another else close)
