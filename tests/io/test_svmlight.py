import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from oeuvre_fast import io


def test_what_the_format_allows(load):
    got = load("# made by hand\n+1 qid:3 2:0.5 0:-1 # a: comment\n\n-1 qid:4#no 1:1\n1\t3:1e-2#x\n", "data")
    assert got.X.tolist() == [[-1, 0, 0.5, 0], [0, 0, 0, 0], [0, 0, 0, 0.01]]
    assert (got.y, got.lines) == ([1, 0, 1], [2, 4, 5])


@pytest.mark.parametrize("zero_based", [True, False])
def test_equals_scikit_learn(tmp_path, gather, zero_based):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 30)) * (rng.random((200, 30)) < 0.3)
    dump_svmlight_file(X, rng.normal(size=200), path := str(tmp_path / "data"), zero_based=zero_based)
    expected, y = load_svmlight_file(path, zero_based=True)
    got = gather(io.read(path))
    np.testing.assert_array_equal(got.X, expected.toarray())
    assert got.y == y.tolist()


def test_numbers_are_correctly_rounded(load):
    rng = np.random.default_rng(1)
    texts = ["9007199254740993", "2.2250738585072011e-308", "5e-324", "9.9999999999999994e39", ".5", "5.", "+1"]
    for size in rng.integers(1, 25, 5000):
        digits, point = "".join(map(str, rng.integers(0, 10, size))), rng.integers(0, size + 1)
        texts.append(f"{rng.choice(['', '-'])}{digits[:point]}.{digits[point:]}{rng.choice(['', '', 'e-7', 'E+15'])}")
    assert load("".join(f"1 0:{text}\n" for text in texts), "a.svm").X[:, 0].tolist() == list(map(float, texts))


def test_an_index_larger_than_any_before(write, small):
    path = write("1 1:1\n0 2:1\n" * 20 + "1 5000:2\n0 4000000000:3\n", "a.svm")
    with small():
        reader = io.read(path)
        X = list(reader)[-1].X
    assert X.shape[1] == reader.n_features < 4_000_000_000
    assert X.data[-1] == 3
    assert "line 42: indices from" in reader.warnings[-1]
    assert io.read(path, n_features=8).n_features == 8


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2:1 3:1", "does not start with a label"),
        ("1 2", "other than index:value pairs"),
        ("1 -2:1", "other than index:value pairs"),
        ("1 2:", "feature 2 is not a finite number"),
        ("1 2:1x", "feature 2 is not a finite number"),
        ("1 2:nan", "feature 2 is not a finite number"),
        ("1 2:1e999", "feature 2 is not a finite number"),
        ("1 2:1 1:1 2:3", "feature 2 is given twice"),
        ("1,2 2:1", "'1,2'"),
    ],
)
def test_bad_lines(load, line, cause):
    text = f"1 1:1 2:1\n0 2:2\n{line}\n0 2:3\n"
    with pytest.raises(io.BadRowError, match=f"line 3.*{cause}"):
        load(text, "a.svm")
    assert load(text, "a.svm", skip_bad_rows=True).X[:, 2].tolist() == [1, 2, 3]
