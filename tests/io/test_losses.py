import pytest

from oeuvre_fast import io


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("current,previous\n0.5,0.75\n0.25,1\n", {}),
        ("step;note; Previous;CURRENT\n1;a;0,75;0,5\n2;b;1;0,25\n", {}),
        ("0.5 0.75\n0.25 1\n", {}),
        ('{"current": 0.5, "previous": 0.75}\n{"previous": 1, "current": 0.25}\n', {}),
        ("old,new\n0.75,0.5\n1,0.25\n", {"current": "new", "previous": 0}),
    ],
)
def test_pairs(write, text, options):
    (batch,) = io.read_losses(write(text, "log"), **options)
    assert (batch.current.tolist(), batch.previous.tolist()) == ([0.5, 0.25], [0.75, 1])


@pytest.mark.parametrize(
    "text",
    ["current\n0.5\n2\n", "0.5\n2\n", "step,error\n1,0.5\n2,2\n", "rate,loss\n0.1,0.5\n0.1,2\n", "loss\n0,5\n2\n"],
)
def test_one_column(write, text):
    reader = io.read_losses(write(text, "log"))
    (batch,) = reader
    assert (batch.current.tolist(), batch.previous, reader.previous) == ([0.5, 2], None, None)


@pytest.mark.parametrize("text", ["a,b\n1.5,2.5\n", "previous\n1.5\n"])
def test_columns_that_cannot_be_guessed(write, text):
    with pytest.raises(io.ReadError, match=r"no column 'current'.*--current"):
        io.read_losses(write(text))


def test_only_the_first_step_may_lack_a_previous_loss(write):
    reader = io.read_losses(write("current,previous\n0.5,\n1,2\n3,nan\n"))
    assert next(reader).previous.tolist() == [0.5, 2]
    with pytest.raises(io.BadRowError, match="line 4, column 'previous'"):
        next(reader)


def test_resuming(write):
    first = io.read_losses(write("current,previous\n1,2\n"))
    list(first)
    (batch,) = reader = io.read_losses(write("current,previous\n1,2\n3,4\n"), resume=first.state())
    assert (batch.current.tolist(), reader.rows) == ([3], 2)
