"""A study's numbers equal those of a plain NumPy loop over the same rows."""

import pickle
import tracemalloc

import numpy as np
import pytest

import oeuvre_fast as of
from oeuvre_fast import reference
from oeuvre_fast.studies import Classification, Experts, LinearRegression, Study, Table, Tuned, experiments

SMALL = {"streams": LinearRegression(features=3), "learners": of.OGD(), "estimators": of.Oeuvre(), "steps": 200}


def study(**changes):
    return Study(**SMALL | {"seeds": 4} | changes)


def column(table, name):
    return table[name].to_numpy()


def replay(model, X, y, true_loss, every, batch=1):
    """The reference's two loss columns, and true_loss(model, step) before every `every`-th step is learnt."""
    y, later, truth = np.zeros(len(X)) if y is None else y, model.snapshot(), []
    for i in range(len(X)):
        if i % batch == 0 and (i // batch + 1) % every == 0:
            truth.append(true_loss(later, i // batch + 1))
        later.learn(X[i], y[i])
    return *reference.loss_pairs(model, X, y, batch=batch), np.array(truth)


def mean_loss(model, X, y):
    return np.mean([model.value(model.predict(x), target) for x, target in zip(X, y, strict=True)])


@pytest.mark.filterwarnings("ignore::oeuvre_fast.HugeLossWarning")
def test_every_number_equals_a_numpy_loop():
    steps, every, seeds = 200, 1, range(5, 40)  # 35 seeds make blocks of two
    settings = {"features": 9, "tails": 5}
    stream = LinearRegression(**settings, drift="gradual")
    errors, ends, truths = {"oeuvre": [], "window": []}, [], []
    for seed in seeds:
        old, new = (
            np.linalg.lstsq(*LinearRegression(features=9, noise=0, **drift).sample(30, seed=seed))[0]
            for drift in ({}, {"drift": "sudden", "drift_at": 0})
        )

        def true_loss(model, step, old=old, new=new):
            return np.sum((model.w - np.append(old + step / steps * (new - old), 0)) ** 2) + 0.25

        a, p, truth = replay(reference.OGD(9), *stream.sample(steps, seed=seed), true_loss, every)
        trace = of.Oeuvre().update_many(a, p, every=every)
        errors["oeuvre"].append(reference.oeuvre(a, p)[0][every - 1 :: every] - truth)
        errors["window"].append(reference.sliding_window(a, 50)[every - 1 :: every] - truth)
        ends.append(trace.interval(0.8) - truth)
        truths.append(truth)

    estimators = {"oeuvre": of.Oeuvre(), "window": of.SlidingWindow(50)}
    results = study(streams=stream, estimators=estimators, seeds=seeds, steps=steps, every=every, level=0.8).run()

    def check(found, name, values):
        mean, error = values.mean(axis=0), values.std(axis=0, ddof=1) / np.sqrt(len(seeds))
        if name == "rmse":
            mean, error = np.sqrt(mean), error / (2 * np.sqrt(mean))
        np.testing.assert_allclose(column(found, name), mean, rtol=1e-9, atol=1e-12)
        np.testing.assert_allclose(column(found, f"{name}_se"), error, rtol=1e-7, atol=1e-8)

    for i, error in enumerate(map(np.array, errors.values())):
        over_time = results.over_time.slice(200 * i, 200)
        assert column(over_time, "step").tolist() == list(range(1, 201))
        check(over_time, "true_loss", np.array(truths))
        measures = {"rmse": error**2, "mae": abs(error), "bias": error}
        if i == 0:
            lower, upper = np.swapaxes(ends, 0, 1)
            assert np.isinf(upper)[:, :4].all() and np.isfinite(upper)[:, 4:].all()
            assert over_time["coverage"][0].as_py() is None
            measures |= {"coverage": (lower * upper <= 0)[:, 4:], "width": (upper - lower)[:, 4:]}
        for name, values in measures.items():
            check(over_time.slice(200 - values.shape[1]), name, values)
            check(results.summary.slice(i, 1), name, values.mean(axis=1))
            check(results.second_half.slice(i, 1), name, values[:, -100:].mean(axis=1))
    assert results.summary["coverage"][1].as_py() is None


def check_run(stream, learner, a, truth, every):
    results = study(streams=stream, learners=learner, estimators=of.Prequential(), seeds=1, steps=len(a), every=every)
    over_time = results.run().over_time
    np.testing.assert_allclose(column(over_time, "true_loss"), truth, rtol=1e-9)
    estimate = column(over_time, "bias") + truth
    np.testing.assert_allclose(estimate, reference.prequential(a)[every - 1 :: every], rtol=1e-9)


def test_the_truth_of_a_population_is_its_mean_loss_before_and_after_a_drift():
    old, new = (
        np.unique(np.column_stack(LinearRegression(features=3, population=20, **drift).sample(1000)), axis=0)
        for drift in ({}, {"drift": "sudden", "drift_at": 0})
    )

    def true_loss(model, step):
        rows = old if step <= 450 else new
        return mean_loss(model, rows[:, :3], rows[:, 3])

    stream = LinearRegression(features=3, population=20, drift="sudden")
    a, _, truth = replay(reference.OGD(3), *stream.sample(900), true_loss, 300)
    check_run(stream, of.OGD(), a, truth, 300)


def test_the_truth_of_a_drifting_table_mixes_its_halves():
    X, y = LinearRegression(features=3).sample(21)

    def true_loss(model, step):
        return (1 - step / 100) * mean_loss(model, X[:10], y[:10]) + step / 100 * mean_loss(model, X[10:], y[10:])

    stream = Table(X, y, drift="gradual")
    a, _, truth = replay(reference.OGD(3), *stream.sample(100), true_loss, 10)
    check_run(stream, of.OGD(), a, truth, 10)


def test_the_truth_of_a_network_on_mini_batches():
    stream = Classification(features=4, classes=3, population=30)
    rows = np.unique(np.column_stack(stream.sample(1000)), axis=0)
    learner = of.MLP(loss="softmax", batch_size=7, learning_rate=0.3, hidden=5)
    model = reference.MLP(4, loss="softmax", batch_size=7, learning_rate=0.3, hidden=(5,), classes=3)
    X, y = stream.sample(100, batch_size=7)
    a, _, truth = replay(model, X, y, lambda model, _: mean_loss(model, rows[:, :4], rows[:, 4]), 50, batch=7)
    check_run(stream, learner, a, truth, 50)


@pytest.mark.parametrize("losses", ["beta", "bernoulli"])
def test_the_last_loss_is_unbiased_for_the_experts_truth_and_a_long_mean_is_not(losses):
    estimators = [of.SlidingWindow(1), of.Prequential()]
    stream = Experts(losses=losses, drift="gradual")
    last, mean = study(streams=stream, learners=of.Hedge(), estimators=estimators, seeds=500).run().summary.to_pylist()
    assert abs(last["bias"]) < 3 * last["bias_se"] < 0.005
    assert abs(mean["bias"]) > 5 * mean["bias_se"]


def test_threads_and_the_rest_of_the_grid_change_no_number():
    grid = study(
        streams=[LinearRegression(tails=5), SMALL["streams"]],
        learners=[of.OGD(power=0), of.OGD()],
        estimators=[of.SlidingWindow(7), of.Oeuvre()],
        seeds=100,
    )
    results = grid.run(threads=1)
    assert pickle.loads(pickle.dumps(grid)).run(threads=5) == results == pickle.loads(pickle.dumps(results))
    assert results.summary.num_rows == 8
    assert study(seeds=100).run().summary == results.summary.slice(7)


def test_tuning_reports_the_best_candidate_for_each_period_and_says_so():
    sizes = [3, 30, 100, 1000]
    plain = study(estimators=[of.SlidingWindow(size) for size in sizes], seeds=50, steps=400).run()
    tuned = study(estimators=[of.Oeuvre(), Tuned(of.SlidingWindow, size=sizes)], seeds=50, steps=400).run()
    assert tuned.tuning["rmse"] == plain.summary["rmse"]
    for name in "summary", "second_half":
        ours, window = getattr(tuned, name).to_pylist()
        best = min(getattr(plain, name).to_pylist(), key=lambda row: row["rmse"])
        assert (window["setting"].replace("size=1000", ""), window["rmse"]) == (best["setting"], best["rmse"])
        assert window["hindsight"] and "hindsight" in window["estimator"] and not ours["hindsight"]
        assert ours["rmse_ratio"] == ours["rmse"] / best["rmse"]
    assert tuned.summary["setting"] != tuned.second_half["setting"]
    assert "* Tuned with hindsight" in str(tuned) and "hindsight" not in str(plain)


@pytest.mark.parametrize(
    ("sizes", "at_edge"), [([2, 10, 5], True), ([1000, 100, 500], True), ([2, 50, 1000], False), ([50], False)]
)
def test_a_choice_at_the_edge_of_its_grid_is_flagged(sizes, at_edge):
    results = study(estimators=Tuned(of.SlidingWindow, size=sizes), seeds=50, steps=400).run()
    assert results.summary["at_edge"].to_pylist() == [at_edge]
    assert f"{results.summary['setting'][0]}*{'†' * at_edge} " in str(results)


@pytest.mark.parametrize(
    ("scoring", "steps"),
    [
        ({"burn_in": 120, "every": 30}, [150, 180]),
        ({"burn_in": 100}, list(range(101, 201))),
        ({"log_points": 4}, [1, 6, 34, 200]),
        ({"log_points": 5, "burn_in": 24}, [25, 42, 71, 119, 200]),
    ],
)
def test_a_burn_in_and_log_spacing_choose_among_the_same_numbers(scoring, steps):
    every_step, results = study(every=1).run().over_time, study(**scoring).run()
    assert results.over_time == every_step.take(np.array(steps) - 1)
    # The score is the mean of straight lines between the steps that are measured.
    plan, burn_in = study(**scoring)._plan, scoring.get("burn_in", 0)
    measured = plan.measured_steps(plan.cells[0])
    mae = np.interp(range(1, 201), measured, column(every_step, "mae")[measured - 1])
    assert results.summary["mae"][0].as_py() == pytest.approx(mae[burn_in:].mean(), rel=1e-12)
    assert results.second_half["mae"][0].as_py() == pytest.approx(mae[max(100, burn_in) :].mean(), rel=1e-12)


def test_an_interval_need_not_be_symmetric(monkeypatch):
    def bounds(self, columns, level, anytime):
        return columns[0] - 1e6, columns[0]

    monkeypatch.setattr(of.Oeuvre, "_bounds", bounds)
    runs = study(seeds=20, burn_in=199, keep_runs=True).run().runs
    assert 0 < column(runs, "coverage").mean() < 1
    assert column(runs, "coverage").tolist() == (column(runs, "bias") >= 0).tolist()
    np.testing.assert_allclose(column(runs, "width"), 1e6)


def test_runs_that_diverge_are_listed_and_leave_the_others_untouched():
    risky = of.OGD(learning_rate=0.2, power=0)
    results = study(learners=[risky, of.OGD(learning_rate=50, power=0)], seeds=48, max_loss=1e4).run()
    some, every = results.summary.to_pylist()
    assert 0 < some["diverged"] == 48 - some["runs"] < 48
    assert (every["runs"], every["diverged"], every["rmse"]) == (0, 48, None)
    assert "48 that diverged" in str(results)

    failed = {row["seed"]: row["step"] for row in results.diverged.slice(0, some["diverged"]).to_pylist()}
    alone = [study(learners=risky, seeds=range(seed, seed + 1), max_loss=1e4).run().summary for seed in range(48)]
    assert [seed for seed, one in enumerate(alone) if one["diverged"][0].as_py()] == list(failed)
    assert some["mae"] == pytest.approx(np.nanmean([column(one, "mae") for one in alone]), rel=1e-12)
    for seed, step in list(failed.items())[:5]:
        X, y = SMALL["streams"].sample(200, seed=seed)
        losses = np.maximum(*reference.loss_pairs(reference.OGD(3, learning_rate=0.2, power=0), X, y))
        assert losses[: step - 1].max() <= 1e4 and (losses[step - 1] > 1e4 or step % 2 == 0)  # or the true loss was


def test_an_estimator_can_follow_the_learner_and_keeps_its_own_rules():
    learner = of.OGD(power=0.3)
    by_function = study(learners=learner, estimators=lambda one: of.Oeuvre(stability=one.stability)).run()
    in_python = study(learners=learner, estimators=of.Oeuvre(stability=lambda t: (t - 1) ** -0.3)).run()
    np.testing.assert_allclose(column(by_function.summary, "rmse"), column(in_python.summary, "rmse"), rtol=1e-9)
    assert learner.steps == 0
    with pytest.raises(ValueError, match=r"seed 0, step \d+: the loss is .* outside loss_range \(0, 1\)"):
        study(estimators=of.Oeuvre(loss_range=(0, 1))).run()


def test_a_model_that_is_not_linear_is_never_given_the_closed_form():
    with pytest.raises(ValueError, match=r"not linear.*population="):
        study(learners=of.Standardised(of.OGD())).run()
    assert study(learners=of.Standardised(of.OGD(), clip=None)).run().summary["runs"][0].as_py() == 4


@pytest.mark.parametrize(("anytime", "seeds", "steps"), [(False, 320, 500), (True, 4, 2000)])
def test_memory_does_not_grow_with_seeds_or_steps(monkeypatch, anytime, seeds, steps):
    monkeypatch.setattr("oeuvre_fast.studies._plan._BLOCK_RECORDS", 2000)

    def peak(seeds, steps):
        tracemalloc.start()
        study(seeds=seeds, steps=steps, anytime=anytime).run(threads=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(2, 500)
    usual = peak(seeds, steps)
    assert peak(10 * seeds, steps) < 1.3 * usual and peak(seeds, 10 * steps) < 1.3 * usual


def used_estimator():
    estimator = of.Prequential()
    estimator.update(1.0)
    return estimator


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learners": of.Hedge()}, "gives regression targets, and the learner takes experts' losses"),
        ({"streams": Classification(classes=3), "learners": of.OGD(loss="logistic")}, "gives several classes"),
        ({"streams": Classification(classes=3), "learners": of.OGD(loss="softmax", classes=2)}, "label 2"),
        ({"streams": Table([[1], [2]], [1, np.nan])}, "row 1: y is NaN"),
        ({"learners": of.OGD(metric="absolute")}, "no closed form.*population="),
        ({"learners": of.OGD}, "such as OGD"),
        ({"streams": []}, "streams is empty"),
        ({"estimators": [of.Oeuvre(), of.Oeuvre()]}, "both Oeuvre"),
        ({"estimators": {"two\nlines": of.Oeuvre()}}, "printable"),
        ({"estimators": lambda _: used_estimator()}, "already taken 1 steps"),
        ({"estimators": of.EarlyStopping(target=0.1)}, "end a run early"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": range(-1, 3)}, "seed must be"),
        ({"every": 201}, "at most steps"),
        ({"burn_in": 200}, "less than steps"),
        ({"burn_in": 150, "every": 120}, "no step would be scored"),
        ({"every": 2, "log_points": 9}, "not both"),
        ({"log_points": 1}, "log_points must be"),
        ({"level": 95}, "level must be"),
    ],
)
def test_a_study_that_cannot_run_is_refused_at_once(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        study(**changes)


def test_the_experiments_are_three_and_one_more_with_a_table():
    assert list(experiments()) == ["linear-regression", "expert-advice", "neural-networks"]
    for y in [0.5, 1.5], ["a", "b"]:
        assert list(experiments(table=Table([[1], [2]], y)))[3:] == ["network-on-table"]
