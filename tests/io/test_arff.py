import gzip

import pytest

from oeuvre_fast import io
from oeuvre_fast.encoding._rows import Hints
from oeuvre_fast.io._files import Inputs
from oeuvre_fast.io._options import Options

HEADER = """% Weather, as it's been
%
@RELATION 'toy -k 3'

@attribute 'the sky'{sun, 'light rain', 'it\\'s 5\\%, {wet}'}
@Attribute\ttemp REAL % degrees
@attribute y {no,yes}
@DATA
"""
ROWS = {
    "plain": "sun,1.5,no\n'light rain',?,yes\n?,0,no\n",
    "MOA's": "\nsun,1.5,no,\n'light rain',?,yes,\n?,0,no,\n\n\n",
    "typed": "sun, 1.5, no % it's dry\n% a comment\n\n \"light rain\" ,? ,'yes'\r\n?\t0\tno\n",
    "sparse": "{1 1.5}\n{0 'light rain', 1 ?, 2 yes}\n{0 ?}\n",
}
CSV = "the sky,temp,y\nsun,1.5,no\nlight rain,,yes\n,0,no\n"


def blocks(path):
    return [piece.parse(Hints()) for piece in filter(None, Inputs(path, Options(), None, None).pieces())]


@pytest.mark.parametrize("block", [7, 1 << 20])
@pytest.mark.parametrize("rows", ROWS)
def test_arff_gives_what_csv_gives(load, small, rows, block):
    with small(block):
        got, expected = load(HEADER + ROWS[rows] * 20, "data"), load(CSV + CSV.partition("\n")[2] * 19)
    assert (got.X.tolist(), got.y, got.kinds) == (expected.X.tolist(), expected.y, expected.kinds)
    assert got.lines[:3] == {"MOA's": [10, 11, 12], "typed": [9, 12, 13]}.get(rows, [9, 10, 11])


def test_compressed_through_a_pipe(pipe, gather):
    pipe.feed(gzip.compress((HEADER + ROWS["plain"]).encode()))
    assert gather(io.read(pipe.path, target="y")).y == [0, 1, 0]


def test_escapes(write):
    (block,) = blocks(write(HEADER + "'it\\'s 5\\%, {wet}',1,no\n"))
    assert block.table.to_pylist() == [{"the sky": "it's 5%, {wet}", "temp": "1", "y": "no"}]


def test_nominal_digits_are_categories(load):
    rows = "".join(f"{k % 3 + 1},{k % 3 + 1},{k}.5\n" for k in range(60))
    got = load(f"@relation r\n@attribute day {{1,2,3}}\n@attribute n integer\n@attribute y real\n@data\n{rows}")
    assert got.kinds == {"day": "category", "n": "number", "y": "target"}


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("", "2024-02-01T18:30:00"),
        ('"yyyy-MM-dd HH:mm"', '"2024-02-01 18:30"'),
        ("'dd/MM/yy h:mm a'", "'01/02/24 6:30 PM'"),
        ("\"yyyyMMdd'T'HHmm\"", "20240201T1830"),
    ],
)
def test_a_date_is_read_in_its_declared_format(load, declared, value):
    got = load(f"@relation r\n@attribute t date {declared}\n@attribute y real\n@data\n{value},1.5\n?,2.5\n")
    assert got.X.tolist() == load("t,y\n2024-02-01 18:30,1.5\n,2.5\n").X.tolist()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("sun,1", "2 values where the header declares 3"),
        ("sun,,no", "2 values where the header declares 3"),
        ("'sun,1,no", "a quote is opened"),
        ("snow,1,no", "'snow' is not among the values declared for 'the sky'"),
        ("sun,warm,no", "'warm' is not a number"),
        ("sun,1,no,{2}", "a weight in braces"),
        ("{1 2, 3 1}", "beyond the last attribute"),
        ("{1 2, 1 3}", "repeated"),
        ("{1 2, 2", "not pairs"),
    ],
)
def test_a_bad_row_is_named_or_counted(load, row, cause):
    text = HEADER + ROWS["plain"] * 10 + f"{row}\nsun,2,yes\n"
    with pytest.raises(io.BadRowError, match=f"line 39.*{cause}"):
        load(text)
    got = load(text, skip_bad_rows=True)
    assert (got.reader.rows, got.reader.skipped, got.lines[-1]) == (31, 1, 40)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("@relation r\n@attribute bag relational\n", "line 2: 'bag' is a relational attribute"),
        ("@relation r\n@attribute air temp real\n", "line 2: the type of 'air'"),
        ("@relation r\n@attribute y real\n1\n", "line 3: an ARFF header has"),
        ("@relation r\n@attribute y real\n", "does not end with a line that says @data"),
        (HEADER, "a header but no rows"),
    ],
)
def test_a_bad_header(load, text, cause):
    with pytest.raises(io.ReadError, match=cause):
        load(text, "a.arff")


def test_resuming_checks_the_header_too(write, load, small):
    state = load(HEADER + ROWS["plain"]).reader.state()
    with small(7):
        assert load(HEADER + ROWS["plain"] + ROWS["sparse"], resume=state).lines == [12, 13, 14]
    with pytest.raises(io.ResumeError):
        load(HEADER.replace("no,yes", "yes,no") + ROWS["plain"], resume=state)


def test_a_value_may_hold_a_line_break_or_a_quote(write):
    text = "@relation r\n@attribute s string\n@attribute y real\n@data\n'a\\nb',1\n2\n\"it's\",3\n"
    (block,) = blocks(write(text))
    assert (block.table["s"].to_pylist(), block.lines.tolist(), list(block.bad)) == (["a\nb", "it's"], [5, 7], [6])
