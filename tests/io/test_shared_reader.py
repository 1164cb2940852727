"""A reader's options are fixed, and threads take its batches in turn."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from oeuvre_fast import io


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,y\n" + "".join(f"{i % 7},{i % 11}.5\n" for i in range(20_000)))
    return path


@pytest.mark.parametrize("name", ["skip_bad_rows", "shuffle", "stop"])
def test_an_option_cannot_be_changed(table, name):
    with io.read(table, target="y") as reader, pytest.raises(AttributeError, match=f"{name} cannot be changed"):
        setattr(reader, name, True)


def test_threads_get_each_row_once(table):
    with io.read([table] * 20, target="y") as reader, ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(lambda _: sum(len(batch.y) for batch in reader), range(3))) == 400_000
