"""A few codes among many plain numbers, as cancelled invoices are."""

import pytest

from oeuvre_fast import io


def invoices(path, odd):
    cells = [odd(i) if i % 100 == 50 else 536_000 + i // 3 for i in range(1000)]
    path.write_text("invoice,x,y\n" + "".join(f"{cell},{i % 7},{i % 11}.5\n" for i, cell in enumerate(cells)))
    return path


def test_a_series_of_codes_makes_a_category(tmp_path):
    with io.read(invoices(tmp_path / "a.csv", lambda i: f"C{536_000 + i}"), target="y") as reader:
        assert sum(len(batch.y) for batch in reader) == 1000
        assert reader.columns[0].kind == "category"


def test_as_many_typos_are_bad_rows(tmp_path):
    with pytest.raises(io.BadRowError, match="line 52"):
        list(io.read(invoices(tmp_path / "a.csv", lambda i: f"53O{i}"), target="y"))
