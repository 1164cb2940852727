"""The memory that a job itself adds to its process, as Linux counts it.

asv's `peakmem_` is the peak of the whole process, in which a few megabytes are lost among the imports and the data.
"""

import ctypes
import functools
import gc
import re
import sys
from pathlib import Path
from typing import NamedTuple

from asv_runner.benchmarks.mark import SkipNotImplemented

FLOOR = 1_000_000  # anything less is the allocators' noise, and would give wild ratios
RESET_PEAK = "5"  # see clear_refs in proc(5)


class Added(NamedTuple):
    peak: int  # the most bytes that the job held at once
    kept: int  # the bytes still held once it has ended and its result is dropped


def status(field, text=None):
    """A size in bytes from /proc/self/status, or from the text of another process's."""
    return 1024 * int(re.search(rf"^{field}:\s*(\d+) kB", text or Path("/proc/self/status").read_text(), re.M)[1])


def needs_linux():
    if sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "malloc_trim"):
        raise SkipNotImplemented("memory is measured only on Linux with glibc")


def in_use():
    """Resident bytes, once the allocators have given back their free pages, in which a job could grow unseen."""
    gc.collect()
    if "pyarrow" in sys.modules:
        sys.modules["pyarrow"].default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    return status("VmRSS")


def added_by(job):
    """What a second run of `job()` adds. The first pays for imports and for the compiler."""
    needs_linux()
    job()
    before = in_use()
    Path("/proc/self/clear_refs").write_text(RESET_PEAK)
    job()
    return Added(max(status("VmHWM") - before, FLOOR), max(in_use() - before, FLOOR))


def _tracker(figure, method):
    @functools.wraps(method)  # so that asv starts a new history when the job's source changes
    def track(*arguments):
        return getattr(added_by(lambda: method(*arguments)), figure)

    track.unit = "bytes"
    return track


def peak_memory(method):
    """Make a benchmark of a method's peak memory, as in `track_peak_memory = peak_memory(time_job)`."""
    return _tracker("peak", method)


def kept_memory(method):
    """Like `peak_memory`, for what the method leaks."""
    return _tracker("kept", method)
