"""`oeuvre estimate`, and alerts."""

from pathlib import Path

import numpy as np
import pytest

import oeuvre_fast as of

pytestmark = pytest.mark.filterwarnings("ignore::oeuvre_fast.DependenceWarning")


def after(estimator, *columns):
    estimator.update_many(*columns)
    return estimator


def test_a_log_gives_the_librarys_numbers(oeuvre, losses):
    estimates = oeuvre("estimate log.csv --json --estimator window:size=10 --estimator oeuvre:stability=1/t").json[
        "estimates"
    ]
    assert {name: one["value"] for name, one in estimates.items()} == {
        "blended": after(of.BlendedOeuvre(), *losses).estimate,
        "oeuvre": after(of.Oeuvre(stability="1/t"), *losses).estimate,
        "prequential": pytest.approx(losses[0].mean()),
        "window": pytest.approx(losses[0][-10:].mean()),
    }


def test_one_column_says_what_is_missing(oeuvre, save_table, losses):
    current = losses[0]
    save_table("log.csv", {"loss": current})
    outcome = oeuvre("estimate log.csv --json")
    result = outcome.json
    assert outcome.code == 0 and set(result["estimates"]) == {
        "window",
        "ema",
        "fading",
        "adwin",
        "prequential",
        "polynomial",
    }
    assert result["estimates"]["window"]["value"] == pytest.approx(current[-1000:].mean())
    assert "no column 'previous'" in result["warnings"][0] and result["warnings"][0] in outcome.err
    assert oeuvre("estimate log.csv --plot loss.png").out.startswith("Recent loss: 0.")
    assert oeuvre("estimate log.csv --estimator oeuvre").code == 2

    frozen = oeuvre("estimate log.csv --json --frozen").json["estimates"]
    assert frozen["blended"]["value"] == after(of.BlendedOeuvre(), current, current).estimate


def test_an_unknown_interval_is_null(oeuvre):
    Path("log.csv").write_text("current,previous\n0.5,0.5\n")
    assert oeuvre("estimate log.csv --json").json["estimates"]["oeuvre"] == {"value": 0.5, "lower": None, "upper": None}
    outcome = oeuvre("estimate log.csv --plot loss.png")
    assert outcome.code == 0 and "not known yet) after 1 row" in outcome.out


def test_a_loss_out_of_range_names_its_line(oeuvre):
    Path("log.csv").write_text("current,previous\n0.5,0.5\n1e200,1\n")
    outcome = oeuvre("estimate log.csv")
    assert outcome.code == 1 and "log.csv, line 3" in outcome.err and "limit of 1e+100" in outcome.err


@pytest.mark.parametrize(("flags", "settings"), [("--limit 0.3", {"limit": 0.3}), ("--rise 20%", {"min_rise": 0.2})])
def test_an_alert_sets_the_exit_code(oeuvre, losses, flags, settings):
    (alert,) = after(of.Monitor(**settings), *losses).alerts
    outcome = oeuvre(f"estimate log.csv --json {flags}")
    assert outcome.code == 3 and [found["step"] for found in outcome.json["alerts"]] == [alert.step]
    assert 2000 < alert.step < 2100 and outcome.err.count(str(alert)) == 1
    assert f"1 alert, at step {alert.step}." in oeuvre(f"estimate log.csv {flags} --plot loss.png").out


def test_no_alert_exits_with_zero(oeuvre, losses):
    outcome = oeuvre("estimate log.csv --limit 0.45")
    assert outcome.code == 0 and "No alert" in outcome.out
    assert oeuvre("estimate log.csv --limit 0.3 --warmup 3000").code == 0


def test_a_stopping_rule_halts_every_estimator(oeuvre, losses):
    steps = after(of.EarlyStopping(target=0.25), *losses).steps
    result = oeuvre("estimate log.csv --stop-below 0.25 --json").json
    assert result["rows"] == steps < 3000
    assert result["estimates"]["prequential"]["value"] == pytest.approx(np.mean(losses[0][:steps]))


@pytest.mark.parametrize("steps, recommended", [(60, "polynomial"), (1000, "polynomial"), (20_000, "window")])
def test_the_recommended_loss_is_recent_at_any_length(oeuvre, save_table, steps, recommended):
    save_table("log.csv", {"loss": np.where(np.arange(steps) < 0.7 * steps, 2.0, 0.1)})
    result = oeuvre("estimate log.csv --json").json
    assert result["recommended"] == recommended
    assert result["estimates"][recommended]["value"] == pytest.approx(0.1, abs=0.01)


def test_a_run_that_was_saved_without_the_polynomial_mean_resumes(oeuvre, save_table):
    save_table("log.csv", {"loss": np.arange(100.0) % 7})
    oeuvre("estimate log.csv --checkpoint run.ckpt")
    saved = of.load("run.ckpt")
    del saved["estimators"]["polynomial"], saved["settings"]["the set of estimators"]["polynomial"]
    of.save(saved, "run.ckpt")
    result = oeuvre("estimate log.csv --checkpoint run.ckpt --json").json
    assert (result["recommended"], result["rows"]) == ("window", 100)
