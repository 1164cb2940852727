"""`save` and `load` with file objects in place of paths."""

import gzip
import io
import os
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import oeuvre_fast as of

VALUE = {"big": np.arange(100_000.0), "none": np.zeros((0, 3)), "text": "a\nb"}


def check(loaded):
    np.testing.assert_equal(loaded, VALUE)
    assert loaded["big"].flags.writeable


def as_bytes(value):
    of.save(value, buffer := io.BytesIO())
    return buffer.getvalue()


class Trickle:
    """It has only `read` and `write`, and moves a few bytes at a time."""

    def __init__(self):
        self.data = bytearray()

    def write(self, data):
        self.data += data[:1000]
        return len(data[:1000])

    def read(self, size):
        piece = bytes(self.data[: min(size, 7)])
        del self.data[: len(piece)]
        return piece


def test_an_object_gets_the_bytes_that_a_path_does(tmp_path):
    of.save(VALUE, tmp_path / "a")
    assert as_bytes(VALUE) == (tmp_path / "a").read_bytes()


@pytest.mark.parametrize("opener", [open, gzip.open, pa.OSFile, io.FileIO])
def test_open_files_are_used_and_left_open(tmp_path, opener):
    with opener(str(tmp_path / "a"), "wb") as file:
        of.save(VALUE, path=file)
        assert not file.closed
    with opener(str(tmp_path / "a"), "rb") as file:
        check(of.load(path=file))
        assert not file.closed


@pytest.mark.parametrize("protocol", ["file", "memory"])
def test_fsspec_files_are_not_taken_for_paths(tmp_path, protocol):
    system, name = pytest.importorskip("fsspec").filesystem(protocol), str(tmp_path / "a")
    with system.transaction, system.open(name, "wb") as file:
        of.save(VALUE, file)
    with system.open(name, "rb") as file:
        check(of.load(file))


def test_a_path_with_read_and_write_methods_is_still_a_path(tmpdir):
    of.save(VALUE, tmpdir / "a")
    check(of.load(tmpdir / "a"))


def test_a_pipe():
    def send(end):
        with open(end, "wb", buffering=0) as file:
            of.save(VALUE, file)

    out, into = os.pipe()
    with ThreadPoolExecutor() as pool, open(out, "rb", buffering=0) as file:
        pool.submit(send, into)
        check(of.load(file))


def test_a_full_pipe_that_does_not_block_is_an_error():
    out, into = os.pipe()
    os.set_blocking(into, False)
    with open(out, "rb"), open(into, "wb", buffering=0) as file, pytest.raises(BlockingIOError, match="cut short"):
        of.save(np.zeros(10**6), file)


def test_short_reads_and_writes_lose_nothing():
    of.save(VALUE, stream := Trickle())
    check(of.load(stream))


def test_a_writer_that_gives_no_count():
    class Pieces(list):
        write = list.append

    of.save(VALUE, pieces := Pieces())
    assert b"".join(pieces) == as_bytes(VALUE)


def test_an_object_is_used_from_where_it_stands():
    buffer = io.BytesIO()
    buffer.write(b"mine")
    of.save(VALUE, buffer)
    with pytest.raises(of.CheckpointError, match=r"the BytesIO: .* seek\(0\)"):
        of.load(buffer)
    buffer.seek(4)
    check(of.load(buffer))


def test_a_cut_stream_is_refused_and_another_kind_is_not_read_through():
    with pytest.raises(of.CheckpointError, match="cut short"):
        of.load(io.BytesIO(as_bytes(VALUE)[:-1]))
    with pytest.raises(of.CheckpointError, match="not a checkpoint"):
        of.load(other := io.BytesIO(bytes(10_000)))
    assert other.tell() < 100


def test_nothing_is_written_of_what_cannot_be_saved():
    with pytest.raises(of.CheckpointError):
        of.save([VALUE, {1}], buffer := io.BytesIO())
    assert buffer.getvalue() == b""


@pytest.mark.parametrize("use", [of.load, lambda path: of.save(1, path)], ids=["load", "save"])
def test_text_files_bytes_and_other_things_are_refused(use):
    for opener in io.StringIO, lambda: tempfile.NamedTemporaryFile("w+"):  # noqa: SIM115
        with opener() as file, pytest.raises(TypeError, match=r'text mode: open it with "[rw]b"'):
            use(file)
    for data in as_bytes(1), bytearray(b"a.ckpt"):
        with pytest.raises(TypeError, match=r"cannot be bytes.*BytesIO"):
            use(data)
    with pytest.raises(TypeError, match=r"binary file object .* got None"):
        use(None)


def test_loading_takes_about_twice_the_size_of_the_state(tmp_path):
    of.save([of.SlidingWindow(10**6), np.zeros(3)], path := tmp_path / "a")
    tracemalloc.start()
    try:
        of.load(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2.3 * path.stat().st_size
