"""A checkpoint of a file that is still being written, and two runs that want one checkpoint."""

import json
import os
import time
from pathlib import Path

import numpy as np
import pytest

import oeuvre_fast as of

VALUES = np.random.default_rng(0).uniform(1, 2, (300, 2)).round(4).tolist()
WORDS = ["é", '"a,\r\nb"', "north"]
FILES = {
    "csv": ("run", "x,w,y\r\n", [f"{x},{WORDS[k % 3]},{y}\r\n" for k, (x, y) in enumerate(VALUES)]),
    "labels": ("run", "x,y\n", [f"{x},{'yes' if y > 1.5 else 'no'}\n" for x, y in VALUES]),
    "jsonl": ("run", "", [json.dumps({"x": x, "y": y}) + "\n" for x, y in VALUES]),
    "svmlight": ("run", "", [f"{y} 1:{x} {k + 2}:0.25\n" for k, (x, y) in enumerate(VALUES)]),
    "log": ("estimate", "current,previous\n", [f"{x},{y}\n" for x, y in VALUES]),
}


def outcome(oeuvre, command, name):
    target = " --target y" * (command == "run")
    done = oeuvre(f"{command} data{target} --json --skip-bad-rows --every 7 --trace {name}.csv --checkpoint {name}")
    assert done.code == 0, done.err
    result = done.json
    result["constant"] = round(result.get("constant", 0), 9)  # its sums depend on the batches
    return result, Path(f"{name}.csv").read_text()


@pytest.mark.parametrize("kind", FILES)
def test_a_file_cut_at_any_byte_of_a_line_resumes_as_an_unbroken_run(oeuvre, kind):
    command, header, rows = FILES[kind]
    whole = (header + "".join(rows)).encode()
    Path("data").write_bytes(whole)
    unbroken = outcome(oeuvre, command, "unbroken")
    start, end = (len((header + "".join(rows[:k])).encode()) for k in (249, 251 if kind == "csv" else 250))
    for cut in range(start + 1, end):
        Path("data").write_bytes(whole[:cut])
        first = outcome(oeuvre, command, f"run{cut}")
        if cut % 3 == 0:
            assert outcome(oeuvre, command, f"run{cut}") == first
        Path("data").write_bytes(whole)
        assert outcome(oeuvre, command, f"run{cut}") == unbroken, whole[start:cut]


def test_the_run_goes_on_from_before_the_half_line_however_often_it_is_cut(oeuvre):
    command = "estimate data --json --checkpoint a.ckpt"
    for text, before in ("1.", 0), ("1.5\n2.", 0), ("1.5\n2.2", 1), ("1.5\n2.25\n3", 1), ("1.5\n2.25\n3.5\n", 2):
        Path("data").write_text("loss\n" + text)
        done = oeuvre(command)
        assert done.json == oeuvre("estimate data --json").json
        assert of.load("a.ckpt")["rows"] == len(text.split())
        assert not before or f"after {before} row" in done.err


def test_append_keeps_a_last_line_with_no_ending_once(oeuvre):
    for text in "loss\n1\n2", "loss\n3\n4", "loss\n10\n":
        Path("data").write_text(text)
        result = oeuvre("estimate data --json --checkpoint a.ckpt --append").json
    assert (result["rows"], result["estimates"]["prequential"]["value"]) == (5, 4)


def test_rows_from_an_earlier_input_are_not_lost_to_a_new_plan(oeuvre):
    for text, flag in ("c,y\na,1.5\nb,2.5\n", ""), ("c,y\na,3.5\nb,4.", "--append"), ("c,y\na,3.5\nb,4.5\nc,1.5\n", ""):
        Path("data").write_text(text)
        result = oeuvre(f"run data --target y --json --checkpoint a.ckpt {flag}").json
    assert result["rows"] == 5


def test_a_second_run_is_refused_until_the_first_is_killed(oeuvre, launch):
    first = launch("estimate - --checkpoint a.ckpt --checkpoint-seconds 0")
    print("loss\n1\n2", file=first.stdin, flush=True)
    while first.poll() is None and not os.path.exists("a.ckpt"):
        time.sleep(0.02)
    Path("data").write_text("loss\n1\n2\n3\n")
    os.symlink("a.ckpt", "link.ckpt")
    (being_written := Path(".a.ckpt.0123abcd.partial")).touch()
    for name in "a.ckpt", "link.ckpt":
        second = oeuvre(f"estimate data --checkpoint {name}")
        assert second.code == 1 and "another run is using it" in second.err and being_written.exists()
    first.kill()
    first.wait()
    assert oeuvre("estimate data --json --checkpoint a.ckpt").json["rows"] == 3
    assert sorted(os.listdir()) == ["a.ckpt", "data", "link.ckpt"]
