"""`Tracker` over several epochs: on rows that repeat, and with a validation set."""

import copy
import pickle
import random

import numpy as np
import pytest

import oeuvre_fast as of

torch = pytest.importorskip("torch")

from torch.utils.data import DataLoader, TensorDataset  # noqa: E402

from oeuvre_fast.adapters._torch_batches import Batch  # noqa: E402
from oeuvre_fast.adapters.torch import Tracker  # noqa: E402

nn, mse = torch.nn, torch.nn.functional.mse_loss
pytestmark = pytest.mark.filterwarnings("error:the rows repeat")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def data(rows, width=5):
    """No model has a loss under 1 on new rows."""
    x = torch.randn(rows, width)
    return TensorDataset(x, x[:, :1] + torch.randn(rows, 1))


def train(tracker, loader, epochs=1, rate=0.02, tracked=True):
    for _ in range(epochs):
        for x, y in loader:
            if tracked:
                tracker.update(x, y)
            tracker.model.zero_grad()
            mse(tracker.model(x), y).backward()
            with torch.no_grad():
                for parameter in tracker.model.parameters():
                    parameter -= rate * parameter.grad
    return tracker


@pytest.mark.parametrize("drop_last", [False, True])
def test_no_stop_on_the_training_loss(drop_last, log):
    loader = DataLoader(data(100, 200), 16, shuffle=True, drop_last=drop_last)
    rule = of.EarlyStopping(target=0.5)
    for estimator in log, rule:
        with pytest.warns(UserWarning, match="rows repeat.*validation=") as caught:
            train(Tracker(nn.Linear(200, 1), mse, estimator=estimator), loader, epochs=40)
        assert [w.filename for w in caught if "rows repeat" in str(w.message)] == [__file__]
    assert not rule.stopped and rule.reason is None and rule.message.startswith("not stopped")
    assert rule.steps == 40 * len(loader) and rule.estimate < 0.1
    unguarded = of.EarlyStopping(target=0.5)
    unguarded.update_many(*np.transpose(log.pairs))
    assert unguarded.reason == "target"


def test_no_stop_before_the_notice():
    rows = list(DataLoader(data(200), 1))
    for last, stops in (rows[:12], False), (DataLoader(data(12), 1), True):
        rule = of.EarlyStopping(target=100.0, min_steps=203)
        train(Tracker(nn.Linear(5, 1), mse, estimator=rule), [*rows, *last])
        assert rule.stopped == stops


@pytest.mark.parametrize("width", [3, 10])
def test_fresh_discrete_rows_still_stop(width):
    x = torch.randint(2, (6000, width)).float()
    rule = of.EarlyStopping(target=0.4)
    loader = DataLoader(TensorDataset(x, x[:, :1] + torch.randint(2, (6000, 1))), 16)
    train(Tracker(nn.Linear(width, 1), mse, estimator=rule), loader)
    assert rule.reason == "target"


FORMS = {
    "tuple": lambda x, y: ((x[:, :2], x[:, 2:]), y),
    "dict": lambda x, y: ({"a": {"b": x}, "scale": torch.tensor(2.0), "name": "n"}, {"y": y}),
    "shared mask": lambda x, y: ((x, torch.ones(7, 7)), y),
    "no target": lambda x, y: (x, None),
    "flat target": lambda x, y: (x, x[:, :3].flatten()),
    "images": lambda x, y: (x.reshape(-1, 3, 10, 10).transpose(1, 3), y),
    "padded to the batch": lambda x, y: (nn.functional.pad(x, (0, len(x))), y),
    "bfloat16": lambda x, y: (x.bfloat16(), y),
    "round doubles": lambda x, y: ((x > 0).double(), None),
    "booleans": lambda x, y: (x > 0, y > 0),
    "gradients": lambda x, y: (x.clone().requires_grad_(), y),
    "NumPy": lambda x, y: (x.numpy(), y.numpy()),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_row_has_one_fingerprint_in_any_batch(form):
    rows, chosen = data(200, 300), torch.randperm(200)[:30]
    whole = Batch(*FORMS[form](*rows[:])).fingerprints()
    assert len(set(whole)) == 200
    np.testing.assert_array_equal(Batch(*FORMS[form](*rows[chosen])).fingerprints(), whole[chosen.numpy()])


def test_rows_that_cannot_be_read_are_not_judged_by_their_targets():
    for inputs in ["a", "b"], torch.eye(2).to_sparse(), np.array(["a", "b"]), torch.ones(2, dtype=torch.cfloat):
        assert not len(Batch(inputs, torch.arange(2)).fingerprints())


def test_a_pickle_remembers_the_rows():
    loader = DataLoader(data(200), 16, shuffle=True)
    tracker = pickle.loads(pickle.dumps(train(Tracker(nn.Linear(5, 1), mse), loader)))
    with pytest.warns(UserWarning, match="rows repeat"):
        train(tracker, loader)
    train(pickle.loads(pickle.dumps(tracker)), loader)


def test_validation_pairs_are_those_of_copies_on_all_the_rows_drawn(log):
    held_out, model = data(11), nn.Linear(5, 1)
    tracker = Tracker(model, mse, estimator=log, validation=DataLoader(held_out, 4), validation_batches=3)
    before, (x, y) = copy.deepcopy(model), held_out[:]
    train(tracker, DataLoader(data(8), 8))
    tracker.update()
    assert log.pairs[1] == pytest.approx((mse(model(x), y).item(), mse(before(x), y).item()))


@pytest.mark.parametrize("shuffle", [False, True])
def test_the_estimate_is_of_the_held_out_loss(shuffle):
    held_out, rule = data(500, 200), of.EarlyStopping(target=0.5)
    tracker = Tracker(nn.Linear(200, 1), mse, estimator=rule, validation=DataLoader(held_out, 32, shuffle=shuffle))
    train(tracker, DataLoader(data(100, 200), 16, shuffle=True), epochs=30)
    tracker.update()
    exact, (lower, upper) = mse(tracker.model(held_out[:][0]), held_out[:][1]).item(), tracker.interval()
    assert tracker.estimate == pytest.approx(exact, rel=0.03) and lower < exact < upper and not rule.stopped


def test_rules_follow_the_held_out_loss():
    validation, loader = DataLoader(data(300), 16, shuffle=True), DataLoader(data(160), 16, shuffle=True)
    rule, monitor = of.EarlyStopping(target=1.5), of.Monitor(limit=0.5)
    for estimator in rule, monitor:
        train(Tracker(nn.Linear(5, 1), mse, estimator=estimator, validation=validation), loader, epochs=20)
    assert rule.reason == "target" and len(monitor.alerts) == 1


class Noisy(TensorDataset):
    def __getitem__(self, i):
        x, y = super().__getitem__(i)
        return x + torch.rand(5) + random.random() + np.random.rand(), y


@pytest.mark.parametrize("shared_generator", [False, True])
def test_validation_leaves_training_untouched(shared_generator):
    def run(tracked):
        torch.manual_seed(0), random.seed(0), np.random.seed(0)
        generator = torch.Generator().manual_seed(1) if shared_generator else None
        loader, validation = (DataLoader(Noisy(*data(n)[:]), 8, shuffle=True, generator=generator) for n in (40, 20))
        model = nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
        train(Tracker(model, mse, validation=validation), loader, epochs=3, tracked=tracked)
        return [t.tolist() for t in model.state_dict().values()], torch.rand(1), random.random(), np.random.rand()

    assert run(True) == run(False)


def test_each_pass_is_shuffled_anew(log):
    tracker = Tracker(nn.Linear(5, 1), mse, estimator=log, validation=DataLoader(data(40), 10, shuffle=True))
    for _ in range(6):
        tracker.update()
    assert len(set(log.pairs)) == 6


def test_a_pickle_in_the_middle_of_a_pass_goes_on():
    tracker = Tracker(nn.Linear(5, 1), mse, validation=DataLoader(data(40), 4, shuffle=True))
    tracker.update()
    loaded = pickle.loads(pickle.dumps(tracker))
    assert loaded.estimate == tracker.estimate
    loaded.update()
    assert loaded.estimator.steps == 2


def test_an_iterator_serves_until_it_runs_out():
    tracker = Tracker(nn.Linear(5, 1), mse, validation=iter(DataLoader(data(8), 4)))
    tracker.update()
    with pytest.raises(ValueError, match="cannot start again"):
        tracker.update()
    assert tracker.estimator.steps == 1


@pytest.mark.parametrize(
    ("validation", "message"),
    [
        (None, "needs a batch"),
        ([], "no batches"),
        (DataLoader(data(3), 4, drop_last=True), "no batches"),
        ([data(0)[:]], "no rows"),
        (data(2)[:], "must be a pair"),
        ([{"x": 1, "y": 2}], "must be a pair"),
        (data(2), "must be a DataLoader"),
        (torch.ones(2, 2), "must be a DataLoader"),
    ],
)
def test_bad_validation_is_named(validation, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Tracker(nn.Linear(5, 1), mse, validation=validation).update()


def test_batches_of_weight_0_bring_no_stop_on_repeated_rows():
    rule, (x, y) = of.EarlyStopping(target=100.0), data(100)[:]
    tracker = Tracker(nn.Linear(5, 1), nn.MSELoss(reduction="none"), estimator=rule)
    with pytest.warns(UserWarning, match="rows repeat"):
        for step in range(400):
            tracker.update(x, y, sample_weight=torch.full((100,), step % 2))
    assert not rule.stopped
