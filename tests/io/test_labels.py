import pytest

from oeuvre_fast import io


def table(labels):
    return "x,y\n" + "".join(f"{k % 7},{label}\n" for k, label in enumerate(labels))


@pytest.mark.parametrize(
    ("labels", "task", "classes", "y"),
    [
        (["1", "0", "1.0"], "binary", ["0", "1"], [1, 0, 1]),
        (["+1", "-1", "1"], "binary", ["-1", "1"], [1, 0, 1]),
        (["2", "1", "2"], "binary", ["1", "2"], [1, 0, 1]),
        (["4", "2", "4"], "binary", ["2", "4"], [1, 0, 1]),
        (["yes", "no", "Yes", "yes "], "binary", ["no", "yes"], [1, 0, 1, 1]),
        (["TRUE", "False", "true"], "binary", ["False", "TRUE"], [1, 0, 1]),
        (["+", "-"], "binary", ["-", "+"], [1, 0]),
        (["fire", "not fire"], "binary", ["not fire", "fire"], [1, 0]),
        (["none", "mild", "bad"], "multiclass", ["bad", "mild", "none"], [2, 1, 0]),
        (["3", "1", "2"], "multiclass", ["1", "2", "3"], [2, 0, 1]),
        (["3", "10", "250"], "regression", [], [3, 10, 250]),
        (["0", "1", "0.5"], "regression", [], [0, 1, 0.5]),
    ],
)
def test_the_task_is_recognised(load, labels, task, classes, y):
    got = load(table(labels * 10))
    assert (got.reader.task, got.reader.classes, got.y) == (task, classes, y * 10)


def test_the_user_can_say(load):
    text = table([1, 2, 3] * 10)
    assert "--task regression" in load(text).said
    assert load(text, task="regression").y[:3] == [1, 2, 3]
    assert load(text, classes=[3, 2, 1, 0]).y[:3] == [2, 1, 0]
    assert load(table([5, 50, 500]), task="multiclass").y == [0, 1, 2]
    assert load(table(["a", "b"]), classes=["B", "A"]).y == [1, 0]
    with pytest.raises(io.BadRowError, match="line 2, column 'y': 'a' is not a number"):
        load(table(["a", "b"]), task="regression")
    with pytest.raises(io.ReadError, match="does not go with 3 classes"):
        load(text, task="binary", classes=[1, 2, 3])


@pytest.mark.parametrize(
    ("later", "task"), [(["1"], "binary"), (["1"] * 9 + ["2"], "multiclass"), (["0.5", "7.25"], "regression")]
)
def test_a_file_sorted_by_its_target(write, later, task):
    assert io.read(write(table(["0"] * 60_000 + later)), target="y").task == task


def test_a_sorted_pipe_leaves_room_for_the_second_class(pipe, small, gather):
    pipe.feed(table(["yes"] * 300 + ["no"]).encode())
    with small(sample=200):
        reader = io.read(pipe.path, target="y")
    assert reader.classes == [None, "yes"]
    assert gather(reader).y == [1] * 300 + [0]
    assert reader.classes == ["no", "yes"]


def test_a_late_third_class(load, small):
    text = table(["a", "b"] * 50 + ["c", "a"])
    with small():
        with pytest.raises(io.BadRowError, match=r"line 102, column 'y': 'c' is not.*--classes a,b,c.*--task multi"):
            load(text)
        assert load(text, skip_bad_rows=True).reader.skipped == 1
        for options in ({"classes": list("abc")}, {"task": "multiclass"}, {"shuffle": True}):
            assert load(text, **options).y.count(2) == 1


def test_odd_labels_are_reported(load):
    assert "only one row has the label 'ye'" in load(table(["yes", "no"] * 20 + ["ye"])).said
    assert "nothing to learn" in load(table([1] * 5)).said
