"""A compressed file gives every row of every stream, or an error."""

import bz2
import gzip
import lzma
import struct
from functools import partial

import pyarrow as pa
import pytest

from oeuvre_fast import io

zstd = partial(pa.compress, codec="zstd", asbytes=True)
CODECS = {"gzip": partial(gzip.compress, mtime=0), "bz2": bz2.compress, "xz": lzma.compress, "zstd": zstd}
TARGETS = [k + 0.5 for k in range(400)]
LINES = [b"x,y\n", *(f"{k % 7},{y}\n".encode() for k, y in enumerate(TARGETS))]
FIRST, SECOND = b"".join(LINES[:201]), b"".join(LINES[201:])


@pytest.fixture(params=["file", "pipe"])
def targets(request, write, pipe, gather):
    def read(data):
        if request.param == "pipe":
            pipe.feed(data)
        return gather(io.read(pipe.path if request.param == "pipe" else write(data), target="y", skip_bad_rows=True)).y

    return read


@pytest.mark.parametrize("padding", [0, 4, 40_000])
@pytest.mark.parametrize("codec", ["gzip", "bz2", "xz"])
def test_streams_that_are_empty_or_padded(targets, codec, padding):
    assert targets(b"".join(CODECS[codec](part) + bytes(padding) for part in (b"", FIRST, b"", SECOND))) == TARGETS


DAMAGE = {
    "a bad magic number": lambda stream: b"?" + stream[1:],
    "a bad header": lambda stream: stream[:2] + b"\xff" * 8 + stream[10:],
    "one byte of a stream": lambda stream: stream[:1],
    "no last byte": lambda stream: stream[:-1],
    "bytes between": lambda stream: b"junk" + stream,
    "rows after": lambda stream: stream + b"1,2\n",
    "rows after padding": lambda stream: stream + bytes(8) + b"1,2\n",
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("codec", CODECS)
def test_damage_after_the_first_stream_is_an_error(targets, codec, damage):
    with pytest.raises(io.ReadError, match="truncated or damaged"):
        targets(CODECS[codec](FIRST) + DAMAGE[damage](CODECS[codec](SECOND)))


@pytest.mark.parametrize("magic", range(0x184D2A50, 0x184D2A60))
def test_skippable_frames(targets, magic):
    skipped = struct.pack("<II", magic, 4) + b"9,9\n"
    assert targets(skipped + zstd(FIRST) + skipped + zstd(SECOND) + skipped) == TARGETS
