"""Sweeps, parts of results, kept runs and paired comparisons."""

import numpy as np
import pytest
from scipy import stats

import oeuvre_fast as of
from oeuvre_fast.studies import LinearRegression, Results, Study, Sweep, Table, Tuned


def study(**changes):
    usual = {"streams": LinearRegression(), "learners": of.OGD(), "estimators": of.Oeuvre(), "seeds": 5, "steps": 100}
    return Study(**usual | changes)


def values(table, *names):
    return list(zip(*(table[name].to_pylist() for name in names), strict=True))


@pytest.fixture(scope="module")
def swept():
    return study(
        streams=Sweep(LinearRegression, features=np.array([2, 7]), noise=0.1),
        learners=Sweep(of.OGD, power=[0.5, 1]),
        estimators=[of.Oeuvre(), Sweep(of.PolynomialMean, power=range(1, 3))],
        keep_runs=True,
    ).run()


def test_each_row_of_a_sweep_is_the_study_of_its_own_settings(swept):
    rows = values(swept.summary, "features", "learner_power", "estimator_power", "rmse")
    assert len({row[:3] for row in rows}) == len(rows) == 12
    for features, learner_power, power, rmse in rows:
        alone = study(
            streams=LinearRegression(features=features, noise=0.1),
            learners=of.OGD(power=learner_power),
            estimators=of.Oeuvre() if power is None else of.PolynomialMean(power),
        )
        assert alone.run().summary["rmse"].to_pylist() == [rmse]
    assert swept.summary["stream"][0].as_py() == "LinearRegression(noise=0.1), features=2"
    for table in swept.second_half, swept.over_time, swept.tuning, swept.diverged, swept.runs:
        assert {"features", "learner_power"} < set(table.column_names)


@pytest.mark.parametrize(
    "sweep",
    [
        Sweep(of.Averaged, learner=Sweep(of.OGD, l2=[0, 0.5], power=0.3)),
        Sweep(lambda l2: of.Averaged(of.OGD(l2=l2, power=0.3)), l2=[0, 0.5]),
        Sweep(of.Averaged, learner=Sweep(of.OGD(power=0.3), l2=[0, 0.5])),
    ],
)
def test_a_sweep_reaches_inside_a_wrapper(sweep):
    settings = study(learners={"mean": sweep})._plan.cells
    assert [cell.learner_name for cell in settings] == ["mean, l2=0", "mean, l2=0.5"]
    assert [repr(cell.learner) for cell in settings] == [repr(of.Averaged(of.OGD(l2=l2, power=0.3))) for l2 in (0, 0.5)]


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_swept_values_of_every_kind_are_stored(tmp_path, format):
    def window(runs, text):
        return of.SlidingWindow(runs)

    results = study(
        streams=[Sweep(LinearRegression, drift=[None, "sudden"], tails=[None, 2.5]), LinearRegression(features=2)],
        learners=Sweep(of.OGD, fit_intercept=[True, False]),
        estimators=Sweep(window, runs=[3], text=["=1", "", "null", 0.5, (1, 2)]),
        seeds=1,
    ).run(tmp_path, format=format)
    assert Results.load(tmp_path) == results
    found = {name: results.summary[name].unique().to_pylist() for name in results.settings["sweeps"]}
    assert found == {
        "drift": [None, "sudden"],
        "tails": [None, 2.5],
        "fit_intercept": [True, False],
        "estimator_runs": [3],
        "text": ["=1", "", "null", "0.5", "(1, 2)"],
    }


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Sweep(LinearRegression, features=(5, 20)), "needs a list"),
        (lambda: Sweep(LinearRegression, features=[]), "no values"),
        (lambda: Sweep(LinearRegression, features=[5, -1]), "features must be"),
        (lambda: Sweep("OGD", power=[1]), "takes a class"),
        (lambda: Sweep(Table, X=np.eye(2), standardise=[True]), "give an object"),
        (lambda: study(streams=Sweep(LinearRegression, features=[5, 5])), "two streams"),
        (lambda: study(streams=Sweep(of.OGD, power=[1])), "each stream must be"),
    ],
)
def test_a_bad_sweep_is_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_a_part_is_selected_by_names_and_values(swept, tmp_path):
    part = swept.select(features=7, learner="OGD, power=1", estimator_power=[2])
    assert part.summary == swept.summary.take([9, 11]) and part.runs.num_rows == 10 and part.over_time.num_rows == 200
    assert swept.select(estimator="PolynomialMean").summary.num_rows == 8
    for wanted, message in [
        ({"features": 3}, "never 3; choose from 2, 7"),
        ({"noise": 0.1}, "cannot select by 'noise'"),
        ({"estimator": "EMA"}, "no estimator is called 'EMA'"),
        ({"estimator": "PolynomialMean, power=1", "estimator_power": 2}, "no results have all"),
    ]:
        with pytest.raises(ValueError, match=message):
            swept.select(**wanted)
    part.save(tmp_path)
    assert Results.load(tmp_path) == part
    with pytest.raises(ValueError, match="other settings"):
        swept.save(tmp_path)


def test_each_kept_run_is_the_study_of_that_seed_and_pairs_match_a_paired_t_test():
    risky = {"learners": of.OGD(learning_rate=0.2, power=0), "streams": LinearRegression(features=3), "max_loss": 1e3}
    tuned = {"blend": of.BlendedOeuvre(), "window": Tuned(of.SlidingWindow, size=[90, 3, 1000])}
    results = study(**risky, estimators=tuned, seeds=range(70, 0, -2), keep_runs=True).run()
    assert 0 < results.diverged.num_rows < 30
    assert results.summary == study(**risky, estimators=tuned, seeds=range(70, 0, -2)).run().summary

    measures, expected = ["rmse", "mae", "bias", "coverage", "width"], []
    for seed in range(70, 0, -2):
        alone = study(**risky, estimators=[of.BlendedOeuvre(), of.SlidingWindow(3)], seeds=range(seed, seed + 1)).run()
        if not alone.diverged.num_rows:
            expected.append([(seed, *row) for row in values(alone.summary, *measures)])
    blend, window = zip(*expected, strict=True)
    assert values(results.runs, "seed", *measures) == [*blend, *window]

    for i, measure in enumerate(measures[:2], 1):
        a, b = (np.array([row[i] for row in rows]) for rows in (blend, window))
        (row,) = results.paired("blend", "window", measure=measure).to_pylist()
        assert row["difference"] == pytest.approx(a.mean() - b.mean())
        assert row["difference"] / row["difference_se"] == pytest.approx(stats.ttest_rel(a, b).statistic)
        assert (row["runs"], row["won"], row["tied"]) == (len(a), np.mean(a < b), 0)
    (row,) = results.paired("blend", "window", measure="width").to_pylist()
    assert (row["runs"], row["difference"]) == (0, None)


def test_pairs_are_made_in_each_cell_and_with_each_member_of_a_sweep(swept):
    paired = swept.paired("Oeuvre()", "PolynomialMean", measure="mae")
    mae = {row[:3]: row[3] for row in values(swept.summary, "features", "learner_power", "estimator_power", "mae")}
    assert paired.num_rows == 8
    for *cell, power, difference in values(paired, "features", "learner_power", "estimator_power", "difference"):
        assert difference == pytest.approx(mae[*cell, None] - mae[*cell, power])
    with pytest.raises(ValueError, match="same estimator"):
        swept.paired("Oeuvre()", "Oeuvre()")
    with pytest.raises(ValueError, match="lower is better"):
        swept.paired("Oeuvre()", "PolynomialMean", measure="coverage")
    with pytest.raises(ValueError, match="keep_runs=True"):
        study().run().paired("a", "b")
