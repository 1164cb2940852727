"""A cache that is damaged, or cannot be written, costs a compile and nothing else."""

import errno
import json
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from numba import config
from numba.core import caching, event

from oeuvre_fast._jit import cache
from tests.jit.test_hooks import build, new_kernel

JOB = """
import json
from numba.core import event
from tests.jit.test_hooks import build

with event.install_recorder("numba:compile") as compiles:
    build()
print(json.dumps(bool(compiles.buffer)))
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))


def compiles():
    with event.install_recorder("numba:compile") as recorder:
        build()
    return bool(recorder.buffer)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: bytes(len(b)), lambda b: b[::-1], lambda b: b"N."],
    ids=["empty", "half", "zeros", "garbage", "another pickle"],
)
def test_a_damaged_file_is_compiled_again_and_mended(tmp_path, suffix, damage):
    assert compiles()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


@pytest.mark.skipif(sys.platform != "linux", reason="it looks for an ELF header")
def test_damaged_object_code_is_never_run(tmp_path, request):
    def run():
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return json.loads(subprocess.check_output([sys.executable, "-c", JOB], env=env, cwd=request.config.rootpath))

    assert run()
    (path,) = tmp_path.rglob("*.nbc")
    content = bytearray(path.read_bytes())
    code = content.index(b"\x7fELF") + 64  # just past the header, so the file still unpickles
    content[code : code + 200] = b"\xff" * 200
    path.write_bytes(content)
    assert [run(), run()] == [True, False]


def test_a_file_that_cannot_be_read_or_replaced_is_passed_over(tmp_path):
    build()
    (path,) = tmp_path.rglob("*.nbi")
    path.unlink()
    path.mkdir()
    assert compiles()


def test_a_full_disk_is_passed_over(tmp_path, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(caching.os, "replace", no_space)
        assert [compiles(), compiles()] == [True, True]
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_no_writable_folder_is_needed(monkeypatch):
    def read_only(_):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", read_only)
    assert [compiles(), compiles()] == [True, True]


def test_threads_that_want_one_kernel_get_the_same_one():
    kernel, results, start = new_kernel(), [], threading.Barrier(4)

    def work():
        start.wait()
        results.append(cache.compiled(kernel, np.zeros(1), np.zeros(1)))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 4 and len({id(result.run) for result in results}) == 1
