import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from oeuvre_fast import io
from oeuvre_fast.encoding._rows import Hints
from oeuvre_fast.io._files import Inputs
from oeuvre_fast.io._options import Options


@pytest.fixture
def part(tmp_path):
    def part(name, y, **columns):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"x": [2 * value for value in y], "y": y} | columns), path)
        return path

    return part


def test_a_folder_gives_what_the_table_gives(tmp_path, gather, load):
    columns = {"x": [4, 1, 3, 9], "y": [0.5, 1.5, 2.5, 3.5], "month": [2, 2, 10, 10], "site": ["a/b", None, "a/b", "é"]}
    pq.write_to_dataset(pa.table(columns), folder := tmp_path / "table", partition_cols=["month", "site"])
    for name in ("_SUCCESS", "_metadata", "month=2/.part.crc"):
        (folder / name).write_text("no rows")
    got, expected = (
        gather(io.read(folder, target="y")),
        load("x,y,month,site\n4,.5,2,a/b\n1,1.5,2,\n3,2.5,10,a/b\n9,3.5,10,é\n"),
    )
    assert (got.X.tolist(), got.y, got.kinds) == (expected.X.tolist(), expected.y, expected.kinds)
    assert got.reader.bytes_done == got.reader.bytes_total


def test_a_key_is_its_text(tmp_path, part):
    for name in ("_id=007", "_id=7", "_id=a%3Db+c%20d"):
        part(f"{name}/000000_0", [0.5])
    pieces = filter(None, Inputs(tmp_path, Options(), None, None).pieces())
    assert [piece.parse(Hints()).table["_id"][0].as_py() for piece in pieces] == ["007", "7", "a=b+c d"]


def test_a_key_may_be_the_target_or_be_in_the_files_too(tmp_path, part, gather):
    part("label=no/k=1/0.parquet", [0.5], k=[1])
    part("label=yes/k=2/0.parquet", [1.5], k=[2])
    got = gather(io.read(tmp_path, target="label"))
    assert (got.X.tolist(), got.y, got.reader.classes) == ([[1, 0.5, 1], [3, 1.5, 2]], [0, 1], ["no", "yes"])


def test_resuming_allows_only_later_parts(tmp_path, part, gather):
    part("day=2/part-2.parquet", [0.5, 1.5])
    part("day=2/part-10.parquet", [2.5])
    first = gather(io.read(tmp_path, target="y"))
    assert first.y == [0.5, 1.5, 2.5]
    part("day=10/part-0.parquet", [3.5])
    assert gather(io.read(tmp_path, target="y", resume=first.reader.state())).y == [3.5]
    (tmp_path / "day=2").rename(tmp_path / "day=3")
    with pytest.raises(io.ResumeError):
        io.read(tmp_path, target="y", resume=first.reader.state())


def test_errors_name_the_part(tmp_path, part):
    part("k=a/0.parquet", [0.5, 1.5])
    path = part("k=b/0.parquet", [2.5, float("inf")])
    with pytest.raises(io.BadRowError, match=r"k=b.0\.parquet, row 2"):
        list(io.read(tmp_path, target="y"))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(io.ReadError, match=r"k=b.0\.parquet: the Parquet file is truncated"):
        list(io.read(tmp_path, target="y"))
    path.write_text("x,y\n1,2\n")
    with pytest.raises(io.ReadError, match=r"k=b.0\.parquet: a folder is read as Parquet"):
        io.read(tmp_path, target="y")


def test_folders_that_are_refused(tmp_path, part):
    with pytest.raises(io.ReadError, match="no Parquet files"):
        io.read(tmp_path, target="y")
    part("0.parquet", [0.5])
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(io.ReadError, match="Delta Lake"):
        io.read(tmp_path, target="y")


def test_a_folder_of_lists_is_read_without_pandas(tmp_path, part):
    part("k=a/0.parquet", [0.5, 1.5], even=[[1, 2], [3, 4]], ragged=[[1], None])
    code = "import sys, oeuvre_fast.io as io; list(io.read(sys.argv[1], target='y')); print('pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path]).strip() == b"False"


@pytest.mark.parametrize("named", ["table", "table/data", "table/data/day=1/hour=2", "link"])
@pytest.mark.parametrize(
    ("mark", "message"),
    [
        ("_spark_metadata/0", "Spark streaming sink"),
        ("_delta_log/0.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
        ("_temporary/0/part-1.parquet", "not finished"),
        ("_started_42", "not finished"),
    ],
)
def test_files_that_may_not_be_committed_are_refused_at_any_depth(tmp_path, part, gather, mark, message, named):
    path = part("table/data/day=1/hour=2/0.parquet", [0.5, 1.5])
    (tmp_path / "link").symlink_to(path.parent)
    part(f"table/{mark}", [2.5])
    with pytest.raises(io.ReadError, match=f"table: .*{message}"):
        io.read(tmp_path / named, target="y")
    part("table/export/0.parquet", [3.5])
    assert gather(io.read([path, tmp_path / "table/export"], target="y")).y == [0.5, 1.5, 3.5]


def test_a_finished_job_may_leave_its_marks(tmp_path, part, gather):
    for name in "metadata/0.parquet", "_temporary/0/1.parquet", "_SUCCESS", "_started_42", "_committed_42":
        part(name, [0.5])
    assert gather(io.read(tmp_path, target="y")).y == [0.5]
