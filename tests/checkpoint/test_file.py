"""The checkpoint file: what it holds, what it refuses, and what a failed write leaves."""

import datetime as dt
import errno
import hashlib
import json
import math
import os
import pickle
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import oeuvre_fast as of
from oeuvre_fast._core.files import remove_partials
from oeuvre_fast.checkpoint import _encoding as encoding


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.ckpt"


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(encoding, "_registered", {})


def rewrite(path, change):
    """Edit the content by the documented format alone, and mend the checksum."""
    first, header, rest = path.read_bytes().split(b"\n", 2)
    header = json.loads(header)
    change(header["content"])
    body = b"\n".join([first, json.dumps(header).encode(), rest[:-32]])
    path.write_bytes(body + hashlib.sha256(body).digest())


def entry(encoded, *keys):
    for key in keys:
        encoded = dict(encoded["dict"])[key]
    return encoded


def same(a, b):
    if isinstance(a, np.ndarray):
        return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()
    if isinstance(a, dict):
        a, b = list(a.items()), list(b.items())
    if isinstance(a, list | tuple):
        return type(a) is type(b) and len(a) == len(b) and all(map(same, a, b))
    return repr(a) == repr(b)


PLAIN = st.none() | st.booleans() | st.integers() | st.floats() | st.binary() | st.text(st.characters(), max_size=5)
TYPES = ["<f8", ">f4", "<i8", "u1", "?", "<U3", "S2", [("a", "<f8"), ("b", [("c", "<i4", (2,))])]]
ARRAYS = arrays.arrays(st.sampled_from(TYPES).map(np.dtype), arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
KEYS = st.sampled_from(["float", "dict", "part", "", 1, None, (1, "a"), 0.5])
VALUES = st.recursive(
    PLAIN | ARRAYS | ARRAYS.map(np.transpose),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(VALUES)
def test_any_plain_data_comes_back(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "data.ckpt"
    of.save(value, path)
    assert same(value, of.load(path))


@pytest.mark.parametrize(
    "labels",
    [
        [dt.date(2024, 2, 28), dt.date(2024, 2, 29)],
        [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, 3, 4, 5, 6)],
        list(pd.to_datetime(["2024-01-01", "2024-07-01"]).tz_localize("Europe/Paris")),
        [dt.time(9), dt.time(17, 30)],
        [dt.timedelta(microseconds=-1), dt.timedelta(days=10**6, microseconds=1)],
        [Decimal("0.10"), Decimal("1e30")],
        [UUID(int=1), UUID(int=2**127)],
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_a_model_whose_labels_are_not_plain_data_goes_on(path, labels):
    X, y, model = np.array([[-1.0], [1.0]] * 20), labels * 20, of.OnlineModel(task="binary")
    model.learn_many(X, y)
    of.save(model, path)
    loaded = of.load(path)
    np.testing.assert_array_equal(loaded.learn_many(X, y).current, model.learn_many(X, y).current)
    assert list(loaded.classes_) == list(model.classes_) and list(loaded.predict(X)) == y


@pytest.mark.parametrize("value", [pd.Timestamp(1), pd.Timedelta(1), pd.NaT, Decimal("sNaN")], ids=repr)
def test_a_value_that_would_not_come_back_equal_is_refused(path, value):
    with pytest.raises(of.CheckpointError, match=r"cannot save obj\[0\]"):
        of.save([value], path)


def test_settings_that_are_objects_come_back(path):
    of.save(of.Standardised(of.OGD(loss=of.Huber(0.5), metric="absolute")), path)
    assert repr(of.load(path)) == "Standardised(learner=OGD(loss=Huber(delta=0.5), metric='absolute'))"


def test_an_object_held_twice_is_one_object(path):
    rule = of.Prequential()
    of.save([of.Standardised(of.OGD()), rule, {"again": rule}, of.Prequential()], path)
    _, first, more, other = of.load(path)
    assert first is more["again"] and first is not other


def test_every_changed_byte_and_every_cut_is_refused(path):
    of.save({"ema": of.EMA(0.5), "x": np.arange(3.0)}, path)
    whole = path.read_bytes()
    for at in range(len(whole)):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :], whole + b"\n":
            path.write_bytes(damaged)
            with pytest.raises(of.CheckpointError, match=r"a\.ckpt: it (is empty|.*damaged|.*later release)"):
                of.load(path)


def test_a_pickle_is_not_opened(path):
    path.write_bytes(pickle.dumps(of.Oeuvre()))
    with pytest.raises(of.CheckpointError, match="not a checkpoint"):
        of.load(path)


def test_a_later_format_or_class_asks_for_a_later_release(path):
    of.save(of.Oeuvre(), path)
    rewrite(path, lambda content: content.update(part="Future"))
    with pytest.raises(of.CheckpointError, match="'Future', which needs a later release"):
        of.load(path)
    path.write_bytes(b"oeuvre-fast checkpoint 99\n")
    with pytest.raises(of.CheckpointError, match="version 99, which needs a later release"):
        of.load(path)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda c: c[0]["settings"].update(size=50), "does not fit"),
        (lambda c: c[0]["settings"].update(size=-1), "size must be"),
        (lambda c: c[0]["settings"].update(colour=1), "colour"),
        (lambda c: c[0].update(part="Prequential", settings={}), "does not fit"),
        (lambda c: c[0].update(state={"dict": []}), "KeyError"),
        (lambda c: entry(c[0]["state"], "memory").update(shape=[10**12]), "buffer"),
        (lambda c: entry(c[0]["state"], "memory").update(array="|O"), "has the type object"),
        (lambda c: entry(c[0]["state"], "state").update(offset=8), "outside the window"),
        (lambda c: entry(c[1]["state"], "arrays", "weights.values").update(shape=[1]), "does not fit"),
        (lambda c: entry(c[1]["state"], "held", "values").update(shape=[1, 1]), "do not fit"),
        (lambda c: c.append({"eval": "1"}), "unknown tags"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(path, change, reason):
    window, learner = of.SlidingWindow(5), of.OGD()
    of.evaluate(learner, np.eye(3), np.ones(3), estimator=window)
    of.save([window, learner], path)
    rewrite(path, lambda content: None)
    assert of.load(path)[0].steps == 3
    rewrite(path, change)
    with pytest.raises(of.CheckpointError, match=reason):
        of.load(path)


def slowly(t):
    return 1 / math.log(t)


class MyAverage(of.EMA):
    pass


@pytest.mark.parametrize(
    ("make", "code", "reason"),
    [
        (lambda: of.Oeuvre(stability=slowly), slowly, r"obj\['it'\]\.stability: slowly is code"),
        (lambda: MyAverage(0.25), MyAverage, "MyAverage is code"),
    ],
)
def test_code_is_refused_until_it_is_registered(path, make, code, reason):
    with pytest.raises(of.CheckpointError, match=f"{reason}.*register"):
        of.save({"it": make()}, path)
    assert not os.listdir(path.parent)

    of.register("mine", code)
    estimator = make()
    estimator.update_many([1.0, 2.0, 4.0], [1.0, 2.5, 3.0])
    of.save(estimator, path)
    loaded = of.load(path)
    for one in estimator, loaded:
        one.update(3.0, 2.0)
    assert type(loaded) is type(estimator) and loaded.estimate == estimator.estimate

    encoding._registered.clear()
    with pytest.raises(of.CheckpointError, match=r"register\('mine'"):
        of.load(path)


def test_other_objects_are_refused_with_their_place(path):
    loop = []
    loop.append(loop)
    for value, reason in [([{1, 2}], r"obj\[0\], a set"), (np.array([None]), "object"), (loop, "contains itself")]:
        with pytest.raises(of.CheckpointError, match=reason):
            of.save(value, path)
    with pytest.raises(TypeError, match="not a learner"):
        of.register("dict", dict)


@pytest.mark.parametrize("failing", ["fsync", "replace"])
def test_a_full_disk_leaves_the_last_checkpoint_whole(path, monkeypatch, failing):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    of.save("first", path)
    monkeypatch.setattr(os, failing, full)
    with pytest.raises(OSError, match=r"No space left on device.*a\.ckpt'"):
        of.save("second", path)
    assert of.load(path) == "first" and os.listdir(path.parent) == [path.name]


def test_saving_keeps_links_and_permissions_and_replaces_only_files(path):
    of.save(1, path)
    path.chmod(0o600)
    link, pipe = path.with_name("link"), path.with_name("pipe")
    link.symlink_to(path)
    of.save(2, link)
    assert link.is_symlink() and of.load(path) == 2 and path.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe)
    with pytest.raises(OSError, match="Not a regular file"):
        of.save(3, pipe)


def test_only_a_files_own_partials_are_removed(tmp_path):
    names = [".a[1].0123abcd.partial", ".a1.0123abcd.partial", ".a[1].notes.partial"]
    for name in names:
        (tmp_path / name).touch()
    remove_partials(tmp_path / "a[1]")
    assert sorted(os.listdir(tmp_path)) == sorted(names[1:])
