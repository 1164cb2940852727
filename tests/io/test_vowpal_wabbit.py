import pytest

from oeuvre_fast import io


def lines(template):
    return "".join(template.format(y=k % 2, x=k / 8) + "\n" for k in range(30))


@pytest.mark.parametrize("name", ["train", "train.csv", "train.svm"])
@pytest.mark.parametrize(
    "template",
    [
        "{y} |shop north |n a:{x}",
        "{y} | a:{x} b:2",
        "{y} | 1:{x} 2:3",
        "{y} | the cat sat",
        "{y} |user u1 |item i2",
        "{y} 2.0 first|f a b",
        "{y} 'first |f a",
        "{y} 0.5 | a",
        "{y}|f a:{x}",
        "1:{x} 2:0.5 | a b",
        "|f a:{x}",
        "cat | a:{x}",
    ],
)
def test_examples_are_refused_by_name(load, template, name):
    with pytest.raises(io.ReadError, match="Vowpal Wabbit"):
        load(lines(template), name, target=0)


def test_one_example_in_a_pipe_is_enough(pipe):
    pipe.feed(b"1 |f a:0.5\n")
    with pytest.raises(io.ReadError, match="Vowpal Wabbit"):
        io.read(pipe.path, target=0)


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("", "{y}|{x}|3"),
        ("", "{y} | New York | {x}"),
        ("", "{y}  |New York  |{x}"),
        ("", "{y}|New York|red"),
        ("", "{y} | 12:30 | red"),
        ("", "{y}|2024-01-31 12:30|red"),
        ("y | city\n", "{y} | New York"),
        ("y|unit price\n", "{y}|per kg:3"),
        ("y,note\n", "{y},a |b c:3"),
    ],
)
def test_tables_are_still_read(load, header, template):
    assert load(header + lines(template), target=0).y == [0, 1] * 15


def test_naming_the_delimiter_settles_it(load):
    assert load(lines("{y} | New York"), target=0, delimiter="|").y == [0, 1] * 15
