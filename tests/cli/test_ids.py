"""`oeuvre run` on tables with IDs."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oeuvre_fast as of
from tests.model.test_model_ids import clicks

FTRL = "ftrl:learning_rate=by_loss"


@pytest.fixture
def table():
    X, targets = clicks(30_000, 20_000)
    (frame := X.assign(y=targets["binary"])).to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    return frame


@pytest.mark.parametrize("file", ["t.csv", "t.parquet"])
def test_a_file_gives_the_numbers_of_its_frame_and_a_model_that_predicts(oeuvre, table, file):
    result, model = oeuvre(f"run {file} --target y --save m --json").json, of.OnlineModel()
    model.learn_many(table, "y")
    assert (result["learner"], result["warnings"]) == (FTRL, [])
    assert result["estimates"]["blended"]["value"] == pytest.approx(model.estimate, rel=1e-9)
    predicted = pd.read_csv(io.StringIO(oeuvre(f"predict m {file}").out))
    assert predicted.probability.to_numpy() == pytest.approx(model.predict_proba(table)[:, 1], rel=1e-9)


def test_a_resumed_run_goes_on_growing(oeuvre, table):
    flags = "--target y --json --estimator blended:anchored=true"
    table[:3000].to_csv("part.csv", index=False)
    oeuvre(f"run part.csv {flags} --checkpoint c")
    assert (
        oeuvre(f"run t.csv {flags} --checkpoint c").json["estimates"] == oeuvre(f"run t.csv {flags}").json["estimates"]
    )


def test_candidates_race_on_indexed_rows(oeuvre, table):
    result = oeuvre(f"run t.csv --target y --json --learner ogd:learning_rate=0.001 --learner {FTRL} --save m").json
    alone = oeuvre("run t.csv --target y --json --save alone").json
    assert (result["learner"], result["warnings"], alone["learner"]) == (FTRL, [], FTRL)
    np.testing.assert_allclose(*(of.load(name).predict_proba(table) for name in ("m", "alone")), rtol=1e-9)


def test_a_learner_of_one_width_gets_the_fixed_layout(oeuvre, table):
    result = oeuvre("run t.csv --target y --json --learner mlp:hidden=[4]").json
    assert any("more categories than its 256 slots" in warning for warning in result["warnings"])


def test_whole_numbers_that_are_ids_are_named(oeuvre, real_data):
    words = "run --target ACTION --json", real_data("amazon_access.csv.gz")
    (advice,) = [text for text in oeuvre(*words).json["warnings"] if "--categorical" in text]
    result = oeuvre(*words, "--categorical", advice.partition("--categorical ")[2]).json
    assert result["estimates"]["prequential"]["value"] < 0.1829 < 0.9 * result["constant"]  # Vowpal Wabbit's loss


def test_the_flights_need_no_flag(oeuvre, real_data):
    result = oeuvre("run --target late --json --save m", real_data("flights.csv.gz")).json
    assert not [text for text in result["warnings"] if "slots" in text or "--categorical" in text]
    assert result["estimates"]["prequential"]["value"] < 0.47 and Path("m").stat().st_size < 1_000_000
