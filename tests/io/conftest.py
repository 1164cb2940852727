import contextlib
import os
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from oeuvre_fast import io
from oeuvre_fast.encoding import _sample
from oeuvre_fast.io import _source


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def _gather(reader, batches=None):
    batches = list(reader) if batches is None else batches
    X = [batch.X.toarray() if reader.sparse else batch.X for batch in batches]
    return SimpleNamespace(
        reader=reader,
        X=np.vstack([np.empty((0, reader.n_features)), *X]),
        y=[label for batch in batches for label in batch.y.tolist()],
        lines=[batch.origin(row)[1] for batch in batches for row in range(len(batch))],
        kinds={column.name: column.kind for column in reader.columns},
        said="\n".join(reader.warnings),
    )


@pytest.fixture(scope="session")
def gather():
    """Everything that a reader gives, in one place."""
    return _gather


@pytest.fixture
def load(write):
    """Save `content` and read it whole. The target is "y" unless another is given."""
    return lambda content, name="table.csv", **options: _gather(
        io.read(write(content, name), **{"target": "y"} | options)
    )


@pytest.fixture(scope="session")
def small():
    """A context in which blocks and the sample are tiny, so that a short file acts as a long one."""

    @contextlib.contextmanager
    def small(block=64, sample=20):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(_source, "BLOCK_BYTES", block)
            patch.setattr(_sample, "_SAMPLE_ROWS", sample)
            yield

    return small


@pytest.fixture
def pipe():
    """A real pipe: read from `.path`. `.send` writes at once, and `.feed` writes from a thread and then closes."""
    if not os.path.isdir("/dev/fd"):
        pytest.skip("needs /dev/fd")
    out, into = os.pipe()
    with open(into, "wb", buffering=0) as end:

        def pour(data):
            with contextlib.suppress(OSError, ValueError), end:
                end.write(data)

        yield SimpleNamespace(
            path=f"/dev/fd/{out}",
            send=end.write,
            close=end.close,
            feed=lambda data: threading.Thread(target=pour, args=(data,), daemon=True).start(),
        )
    os.close(out)
