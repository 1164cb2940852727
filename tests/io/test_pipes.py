"""The pipe stays open in these tests, so a reader that waited for more would hang; `stop` turns that into a failure."""

import subprocess
import sys
import time
import zlib

import pytest

from oeuvre_fast import io


def after(seconds):
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (b"x,y\n5,1\n7", b",0\n"),
        (b"x,y\r\n5,1\r\n", b"7,0\r\n"),
        (b'{"x": 5, "y": 1}\n', b'{"x": 7, "y": 0}\n'),
        (b"1 0:5\n", b"0 0:7\n"),
    ],
)
def test_each_row_comes_through_as_it_is_written(pipe, first, second):
    pipe.send(first)
    with io.read(pipe.path, target="y", stop=after(60)) as reader:
        batch = next(reader)
        assert (reader.task, batch.X.sum(), batch.y.tolist()) == ("binary", 5, [1])
        pipe.send(second)
        batch = next(reader)
        assert (batch.X.sum(), batch.y.tolist()) == (7, [0])


def test_a_flushed_gzip_stream_comes_through(pipe):
    compressor = zlib.compressobj(wbits=31)
    pipe.send(compressor.compress(b"current,previous\n1,2\n") + compressor.flush(zlib.Z_SYNC_FLUSH))
    with io.read_losses(pipe.path, stop=after(60)) as reader:
        assert next(reader).previous.tolist() == [2]


def test_stopping_while_idle(pipe):
    pipe.send(b"x,y\n5,1\n")
    asked = []
    reader = io.read(pipe.path, target="y", stop=lambda: bool(asked) and asked[0]())
    next(reader)
    asked.append(after(0.2))
    assert (list(reader), reader.stopped, reader.rows) == ([], True, 1)


def test_stopping_before_any_row(pipe):
    pipe.send(b"x,y\n")
    with pytest.raises(io.StoppedError):
        io.read(pipe.path, target="y", stop=after(0.2))


def test_a_bad_first_line_is_reported_without_waiting(pipe):
    pipe.send(b'{"x": oops}\n')
    with pytest.raises(io.BadRowError, match="line 1"):
        io.read(pipe.path, target="y", stop=after(60))


def test_a_process_can_exit_while_standard_input_is_idle_and_reads_csv_without_pandas():
    code = "import sys, oeuvre_fast.io as io; print(next(io.read('-', target='y')).where(0), 'pandas' in sys.modules)"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdin.write(b"x,c,y\n5,a,1\n")
        child.stdin.flush()
        assert child.wait(120) == 0
        assert child.stdout.read().strip() == b"standard input, line 2 False"
