"""Networks: gradients against PyTorch, and what happens within a batch."""

import pickle

import numpy as np
import pytest

import oeuvre_fast as of

rng = np.random.default_rng(2)
X = rng.normal(size=(120, 6))
Y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]


def network(**settings):
    return of.MLP(batch_size=10, **settings)


@pytest.mark.parametrize(
    ("loss", "activation", "batch"), [("squared", "relu", 1), ("squared", "tanh", 8), ("softmax", "relu", 5)]
)
def test_steps_equal_pytorchs(loss, activation, batch):
    import torch

    y, classes = (np.digitize(Y, [-1, 0, 1]), 4) if loss == "softmax" else (Y, None)
    settings = {"loss": loss, "hidden": (9, 17), "activation": activation, "batch_size": batch, "classes": classes}
    learner, frozen = of.MLP(learning_rate=0.02, l2=0.1, **settings), of.MLP(learning_rate=0, **settings)
    of.evaluate(frozen, X, y)
    weights, biases = (
        [torch.tensor(a, requires_grad=True) for a in kind] for kind in zip(*frozen.layers_, strict=True)
    )
    optimiser = torch.optim.SGD([{"params": weights, "weight_decay": 0.1}, {"params": biases}], lr=0.02)
    schedule, losses = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda t: (t + 1) ** -0.5), []
    for h, target in zip(torch.tensor(X).split(batch), torch.tensor(y).split(batch), strict=True):
        for w, b in zip(weights[:-1], biases[:-1], strict=True):
            h = getattr(torch, activation)(h @ w + b)
        scores = h @ weights[-1] + biases[-1]
        mean = torch.nn.functional.cross_entropy(scores, target) if classes else ((scores[:, 0] - target) ** 2).mean()
        optimiser.zero_grad()
        mean.backward()
        optimiser.step()
        schedule.step()
        losses.append(mean.item())
    np.testing.assert_allclose(of.evaluate(learner, X, y).current, losses, rtol=1e-9)
    for (w, b), expected_w, expected_b in zip(learner.layers_, weights, biases, strict=True):
        np.testing.assert_allclose(np.vstack([w, b]), torch.vstack([expected_w, expected_b]).detach(), 1e-9, 1e-14)


def test_the_seed_decides_the_start():
    first, again, other = (of.evaluate(network(seed=seed), X, Y).current for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all()


def test_single_rows_give_the_same_steps_as_one_call():
    weights = np.where(np.arange(len(Y)) % 3, 1.0, 2.0)
    expected, learner, found = of.evaluate(network(), X, Y, sample_weight=weights), network(), []
    for i in range(len(Y)):
        weight = None if weights[i] == 1 else weights[i : i + 1]
        found.extend(of.evaluate(learner, X[i : i + 1], Y[i : i + 1], sample_weight=weight).current)
        learner = pickle.loads(pickle.dumps(learner))
        assert learner.steps == len(found) == (i + 1) // 10
    np.testing.assert_array_equal(found, expected.current)


def test_long_calls_may_be_cut_within_a_batch():
    rows, y = np.tile(X, (40, 1)), np.tile(Y, 40)
    learner, cuts = network(), [3, 1507, 3200]
    found = [
        of.evaluate(learner, *piece).current for piece in zip(np.split(rows, cuts), np.split(y, cuts), strict=True)
    ]
    np.testing.assert_array_equal(np.concatenate(found), of.evaluate(network(), rows, y).current)


@pytest.mark.parametrize("bad", [0, 4, 50, 55, 59])
@pytest.mark.parametrize("value", [np.nan, 1e80])
def test_a_bad_target_within_a_batch_costs_only_its_row(bad, value):
    y, learner, clean = Y.copy(), network(), network()
    y[bad] = value
    with pytest.raises((ValueError, of.DivergenceError), match=f"row {bad}:") as caught:
        of.evaluate(learner, X, y)
    rest = of.evaluate(learner, X[bad + 1 :], y[bad + 1 :])
    expected = of.evaluate(clean, np.delete(X, bad, 0), np.delete(y, bad))
    np.testing.assert_array_equal(np.append(caught.value.trace.current, rest.current), expected.current)


@pytest.mark.parametrize("bad", [2, 52])
def test_a_waiting_row_cannot_block_the_stream(bad):
    y, learner = Y.copy(), network()
    y[bad] = 1e80
    first = of.evaluate(learner, X[: bad + 3], y[: bad + 3])
    with pytest.raises(of.DivergenceError, match=r"row 0: .*earlier row .* dropped"):
        of.evaluate(learner, X[bad + 3 :], y[bad + 3 :])
    rest = of.evaluate(learner, X[bad + 3 :], y[bad + 3 :])
    expected = of.evaluate(network(), np.delete(X, bad, 0), np.delete(y, bad))
    np.testing.assert_array_equal(np.append(first.current, rest.current), expected.current)


def test_a_stopping_rule_leaves_the_model_of_that_step():
    rows, y, learner, short = np.tile(X, (80, 1)), np.tile(Y, 80), network(), network()
    steps = len(of.evaluate(learner, rows, y, stop=of.EarlyStopping(target=0.8)))
    of.evaluate(short, rows[: 10 * steps], y[: 10 * steps])
    assert learner.steps == steps < 900
    np.testing.assert_array_equal(learner.predict(X), short.predict(X))


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_divergence_is_an_error(activation):
    with pytest.raises(of.DivergenceError):
        of.evaluate(network(learning_rate=1e12, activation=activation), X, Y)


@pytest.mark.parametrize(
    "settings", [{"hidden": ()}, {"hidden": (4, 0)}, {"hidden": "8"}, {"activation": "elu"}, {"batch_size": 0}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        of.MLP(**settings)
