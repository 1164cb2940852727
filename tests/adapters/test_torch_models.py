"""However a network is built or wrapped, the losses are those of real copies, and training is as without a tracker."""

import contextlib
import copy
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch.nn.utils import parametrizations, parametrize, prune  # noqa: E402

from oeuvre_fast import Oeuvre  # noqa: E402
from oeuvre_fast.adapters.torch import Tracker  # noqa: E402

nn, mse, distributed = torch.nn, torch.nn.functional.mse_loss, torch.distributed
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


class Merging(nn.Linear):
    """Folds a parameter into its bias for evaluation, as LoRA does."""

    def __init__(self):
        super().__init__(6, 1)
        self.extra = nn.Parameter(torch.ones(1))

    def train(self, mode=True):
        if mode != self.training:
            self.bias.data += -self.extra.data if mode else self.extra.data
        return super().train(mode)

    def forward(self, x):
        return super().forward(x) + (self.extra if self.training else 0)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.outputs = nn.GRU(6, 6), []

    def forward(self, x):
        self.outputs[:] = [self.cell(x)[0]]  # kept with its graph
        return self.outputs[0]


def compiled(thing):
    return torch.compile(thing, backend="eager")


def hook_on_a_parameter(net):
    bias = net[0].bias
    net[-1].register_forward_hook(lambda module, args, output: output + bias.sum())


CHANGES = {
    "plain": lambda net: None,
    "compiled forward": lambda net: setattr(net, "forward", compiled(net.forward)),
    "compiled in place": lambda net: net.compile(backend="eager"),
    "compiled module": compiled,
    "compiled layer": lambda net: net.__setitem__(0, compiled(net[0])),
    "pruned": lambda net: prune.l1_unstructured(net[0], "weight", 0.3) and None,
    "old weight norm": lambda net: nn.utils.weight_norm(net[0]) and None,
    "old spectral norm": lambda net: nn.utils.spectral_norm(net[0]) and None,
    "weight norm": lambda net: parametrizations.weight_norm(net[0]) and None,
    "spectral norm": lambda net: parametrizations.spectral_norm(net[0]) and None,
    "scripted": torch.jit.script,
    "scripted layer": lambda net: net.__setitem__(1, torch.jit.script(net[1])),
    "tied": lambda net: setattr(net[4], "weight", net[0].weight),
    "closure": lambda net: setattr(net, "forward", lambda x: net[5](net[4](net[3](net[1](net[0](x)))))),
    "hook on the model": lambda net: net[4].register_forward_hook(lambda m, a, out: net[1](out)) and None,
    "hook on a parameter": hook_on_a_parameter,
    "merging": lambda net: net.__setitem__(5, Merging()),
    "recurrent": lambda net: net.__setitem__(2, Recurrent()),
    "data parallel": nn.DataParallel,
}


def network(change):
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Linear(6, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Dropout(0.2), nn.Linear(6, 6), nn.Linear(6, 1)
    )
    changed = change(net)
    return net if changed is None else changed


def batches():
    rows = torch.randn(5, 8, 6, generator=torch.Generator().manual_seed(1))
    return [(x, x.sum(1, keepdim=True)) for x in rows]


def loss(output, target):
    return mse(output.float(), target)


def train(net, watch, context=contextlib.nullcontext):
    """Everything that a tracker could disturb, after each step."""
    optimiser, record = torch.optim.SGD(net.parameters(), lr=0.05, momentum=0.5), []
    for x, y in batches():
        with context():
            watch(x, y)
            record += [None if p.grad is None else p.grad.tolist() for p in net.parameters()]
            optimiser.zero_grad()
            total = loss(net(x), y)
        total.backward()
        optimiser.step()
        record += [[t.tolist() for t in net.state_dict().values()], [m.training for m in net.modules()]]
    return record, torch.get_rng_state().tolist()


def check(change, log, context=contextlib.nullcontext, around_update=contextlib.nullcontext):
    states, bare = [], network(change)
    expected = train(bare, lambda x, y: states.append(copy.deepcopy(bare.state_dict())), context)
    tracker = Tracker(network(change), loss, estimator=log)

    def update(x, y):
        with around_update():
            tracker.update(x, y)

    assert train(tracker.model, update, context) == expected

    def score(state, x, y):
        (net := network(change)).load_state_dict(state)
        with torch.no_grad(), context(), torch.compiler.set_stance("force_eager"):
            return loss(net.eval()(x), y).item()

    pairs = [(score(states[i], *batch), score(states[max(0, i - 1)], *batch)) for i, batch in enumerate(batches())]
    np.testing.assert_allclose(log.pairs, pairs, rtol=1e-6)
    assert all(current != previous for current, previous in pairs[1:])


@pytest.mark.parametrize("name", CHANGES)
def test_networks(name, log):
    if "scripted" in name:  # TorchScript optimises after its first runs, which changes the last bits
        train(network(CHANGES[name]), lambda x, y: None)
    check(CHANGES[name], log)


@pytest.mark.parametrize("name", ["plain", "compiled forward", "hook on the model"])
def test_under_autocast(name, log):
    check(CHANGES[name], log, lambda: torch.autocast("cpu", dtype=torch.bfloat16))


def test_with_cached_parametrizations(log):
    check(CHANGES["spectral norm"], log, parametrize.cached)


@pytest.mark.parametrize("name", ["plain", "closure"])
def test_in_inference_mode(name, log):
    check(CHANGES[name], log, around_update=torch.inference_mode)


@pytest.fixture
def group(tmp_path, monkeypatch):
    import socket

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", next(name for _, name in socket.if_nameindex() if name.startswith("lo")))
    distributed.init_process_group("gloo", store=distributed.FileStore(str(tmp_path / "store")), rank=0, world_size=1)
    yield distributed.group.WORLD
    distributed.destroy_process_group()


@pytest.mark.parametrize("wrap", [lambda net: net, compiled], ids=["bare", "compiled"])
def test_distributed_training_with_no_collective_call(group, wrap, log):
    @contextlib.contextmanager
    def silent():
        before = group._get_sequence_number_for_group()
        yield
        assert group._get_sequence_number_for_group() == before

    check(lambda net: wrap(nn.parallel.DistributedDataParallel(net)), log, around_update=silent)
    assert group._get_sequence_number_for_group() > 0


def test_a_sharded_network_is_refused(group):
    from torch.distributed.fsdp import fully_shard

    with pytest.raises(TypeError, match="sharded, as by FSDP"):
        Tracker(network(fully_shard), loss).update(*batches()[0])


@pytest.mark.parametrize(
    "change",
    [
        CHANGES["pruned"],
        CHANGES["hook on a parameter"],
        lambda net: setattr(net[1], "eps", 1.0),
        lambda net: net.__setitem__(2, nn.ReLU()),
    ],
)
def test_a_change_in_the_middle_of_training_is_one_more_update(change, log):
    net, (x, y) = network(CHANGES["plain"]).eval(), batches()[0]
    tracker, before = Tracker(net, loss, estimator=log), loss(net(x), y).item()
    tracker.update(x, y)
    change(net)
    tracker.update(x, y)
    assert log.pairs[1] == (loss(net(x), y).item(), before) and log.pairs[1][0] != before


def test_numpys_and_pythons_generators_are_put_back():
    def noisy(net):
        net.register_forward_hook(lambda module, args, output: output + random.random() + np.random.normal())

    def run(tracked):
        random.seed(0), np.random.seed(0)
        tracker = Tracker(network(noisy), loss)
        return train(tracker.model, tracker.update if tracked else lambda x, y: None)

    assert run(True) == run(False)


def test_a_batch_of_weight_zero_is_not_the_previous_step(log):
    net, (x, y), losses = nn.Linear(6, 1), batches()[0], []
    tracker = Tracker(net, nn.MSELoss(reduction="none"), estimator=log)
    spoilt = torch.cat([y[:7], torch.full((1, 1), torch.nan)])
    for weights in [1] * 7 + [0], [0] * 8, [1] * 7 + [0]:
        tracker.update(x, spoilt, sample_weight=weights)
        losses.append(loss(net(x[:7]), y[:7]).item())
        net.bias.data += 1
    assert log.pairs[2] == pytest.approx((losses[2], losses[0])) and log.weights == [7 / 8, 0, 7 / 8]


def test_goes_on_once_a_diverged_network_is_restored(log):
    net, (x, y) = nn.Linear(6, 1), batches()[0]
    tracker, saved = Tracker(net, loss, estimator=log), copy.deepcopy(net.state_dict())
    tracker.update(x, y)
    net.bias.data[:] = torch.nan
    with pytest.raises(ValueError, match="current model's loss is NaN"):
        tracker.update(x, y)
    net.load_state_dict(saved)
    tracker.update(x, y)
    assert log.pairs[1] == log.pairs[0]


def test_a_second_thread_waits(log):
    tracker, (x, y) = Tracker(network(CHANGES["closure"]), loss, estimator=log), batches()[0]
    own = [vars(module) for module in tracker.model.modules()]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: tracker.update(x, y), range(100)))
    assert log.pairs == log.pairs[:1] * 100
    assert all(vars(module) is kept for module, kept in zip(tracker.model.modules(), own, strict=True))


def test_a_copy_of_the_tracker_follows_its_own_network():
    tracker, (x, y) = Tracker(network(CHANGES["tied"]), loss, estimator=Oeuvre()), batches()[0]
    tracker.update(x, y)
    copied = pickle.loads(pickle.dumps(tracker))
    copied.model[5].bias.data += 1
    copied.update(x, y)
    assert copied.estimate == pytest.approx(loss(copied.model.eval()(x), y).item())
    for name in "model", "loss":
        with pytest.raises(AttributeError, match=f"{name} cannot be changed"):
            setattr(copied, name, None)
