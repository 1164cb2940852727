"""`OGD(learning_rate="by_classes")`, and how well the default model trains with it."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import oeuvre_fast as of
from benchmarks.reports import held_out
from oeuvre_fast import reference as ref


def rows(classes):
    X, _, y, _ = held_out.simulate(400, 5, classes, 3, seed=0)
    return X, y


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("settings", [{}, {"l2": 0.01, "radius": 3.0, "power": 0.7}])
@pytest.mark.parametrize(("classes", "plateau"), [(2, 1), (3, 1), (12, 16), (45, 100)])
def test_it_equals_the_reference(classes, plateau, settings, container):
    X, y = rows(classes)
    X[300] *= 30  # so long a row takes a shorter step
    settings = settings | {"loss": "softmax", "classes": classes}
    trace = of.evaluate(of.OGD(learning_rate="by_classes", **settings), container(X), y)
    expected = ref.loss_pairs(ref.OGD(5, plateau=plateau, **settings), X, y)
    np.testing.assert_allclose([trace.current, trace.previous], expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_it_changes_nothing_for_one_score(loss):
    X, y = rows(2)
    plain, by_classes = (of.evaluate(of.OGD(loss=loss, learning_rate=rate), X, y) for rate in (None, "by_classes"))
    np.testing.assert_array_equal(plain.current, by_classes.current)


def test_another_name_is_refused():
    with pytest.raises(ValueError, match="a finite number, None or \"by_classes\"; got 'auto'"):
        of.OGD(learning_rate="auto")


def test_the_default_goes_on_from_a_checkpoint_with_its_metric(tmp_path):
    X, y = rows(12)
    whole, part = (
        of.Standardised(of.OGD(loss="softmax", metric="error_rate", learning_rate="by_classes", classes=12))
        for _ in range(2)
    )
    of.evaluate(part, X[:150], y[:150])
    of.save(part, tmp_path / "model")
    part = of.load(tmp_path / "model")
    errors = of.evaluate(part, X[150:], y[150:]).current
    np.testing.assert_array_equal(errors, of.evaluate(whole, X, y).current[150:])
    np.testing.assert_array_equal(part.coef_, whole.coef_)
    assert set(errors) == {0, 1}


@pytest.mark.filterwarnings("ignore::oeuvre_fast.DependenceWarning", "ignore:the model is worse than a constant")
@pytest.mark.parametrize(
    ("problem", "most"),
    [
        ("100 classes, 30 features, 5,000 rows", 0.8),
        ("26 classes, 16 features, a change at row 15,000 of 20,000", 0.7),
        ("26 classes, 20 features, 500 rows, noisy", 1.08),
    ],
)
def test_the_default_gains_much_and_loses_little_beside_the_plain_step(problem, most):
    parts = held_out.SIMULATED[problem](seed=0)
    loss, estimate = held_out.one_pass(*parts, classes=np.union1d(*parts[2:]))
    plain, _ = held_out.one_pass(*parts, classes=np.union1d(*parts[2:]), learner=of.OGD(loss="softmax"))
    assert loss < most * plain
    assert estimate == pytest.approx(loss, rel=0.15)


# The batch losses are what `held_out.batch` gives for this split.
@pytest.mark.filterwarnings("ignore::oeuvre_fast.WildValueWarning")
@pytest.mark.parametrize(
    ("name", "batch", "most"),
    [
        ("adult", 0.327, 1.04),
        ("bank", 0.248, 1.04),
        ("California", 4.73e9, 1.04),
        ("CASP", 27.1, 1.04),
        ("letters", 0.83, 1.15),
    ],
)
def test_one_pass_is_near_a_batch_fit(real_data, name, batch, most):
    file = held_out.FILES[name]
    table = held_out.read(real_data(file[0]).parent, *file)
    loss, estimate = held_out.one_pass(*held_out.split(*table, seed=0))
    assert loss < most * batch
    assert estimate == pytest.approx(loss, rel=0.1)
