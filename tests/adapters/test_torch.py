import numpy as np
import pytest

torch = pytest.importorskip("torch")

from oeuvre_fast.adapters.torch import Tracker  # noqa: E402

nn, cross_entropy = torch.nn, torch.nn.functional.cross_entropy


class Unruly(nn.Module):
    """Changes its input, and draws random numbers even in evaluation mode."""

    def forward(self, x):
        return x.mul_(2) + 0.01 * torch.randn_like(x)


def network(*first):
    torch.manual_seed(0)
    return nn.Sequential(*first, nn.Linear(5, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.3), nn.Linear(16, 3))


def batches():
    for _ in range(25):
        x = torch.randn(8, 5)
        yield x, x[:, :3].argmax(1)


def learn(model, x, y):
    model.zero_grad()
    cross_entropy(model(x), y).backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0.1 * parameter.grad


def test_pairs_equal_deepcopy(log, by_deepcopy):
    model = network()
    tracker = Tracker(model, cross_entropy, estimator=log)
    for x, y in batches():
        tracker.update(x, y)
        learn(model, x, y)
    expected = by_deepcopy(network(), batches(), learn, lambda m, x, y: cross_entropy(m.eval()(x), y).item())
    np.testing.assert_array_equal(log.pairs, expected)
    assert (expected[1:, 0] != expected[1:, 1]).all()


def test_training_and_the_random_stream_are_untouched():
    def train(tracked):
        model = network(Unruly())
        model[4].eval()
        tracker = Tracker(model, cross_entropy)
        for x, y in batches():
            if tracked:
                tracker.update(x, y)
            learn(model, x, y)
        state = [value.tolist() for value in model.state_dict().values()]
        return state, [layer.training for layer in model], torch.rand(3).tolist()

    assert train(True) == train(False)


def test_weights_and_keyword_inputs(log):
    model, (x, y), w = network().eval(), next(batches()), torch.arange(8.0)
    Tracker(model, nn.CrossEntropyLoss(reduction="none"), estimator=log).update({"input": x}, y, sample_weight=w)
    expected = (cross_entropy(model(x), y, reduction="none") @ w / w.sum()).item()
    assert log.pairs[0] == pytest.approx((expected, expected)) and log.weights == [3.5]
    with pytest.raises(ValueError, match='reduction="none"'):
        Tracker(model, cross_entropy).update(x, y, sample_weight=w)


def test_errors_come_through_and_change_nothing():
    tracker, (x, y) = Tracker(network(Unruly()), cross_entropy), next(batches())
    tracker.update(x, y)
    before = tracker.estimate, tracker.estimator.steps, torch.get_rng_state().tolist()
    with pytest.raises(RuntimeError, match="shapes"):
        tracker.update(x[:, :4], y)
    with pytest.raises(ValueError, match=r"row 1: .* loss is NaN"):
        tracker.update(x * np.nan, y)
    assert (tracker.estimate, tracker.estimator.steps, torch.get_rng_state().tolist()) == before
    with pytest.raises(ValueError, match="lazy"):
        Tracker(nn.LazyLinear(3), cross_entropy).update(x, y)


def test_follows_a_model_that_changes_type():
    tracker, (x, y) = Tracker(network(), cross_entropy), next(batches())
    tracker.update(x, y)
    first = tracker.estimate
    tracker.model.double()
    tracker.update(x.double(), y)
    assert tracker.estimate == pytest.approx(first)
