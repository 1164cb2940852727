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

CAN_MEASURE = sys.platform == "linux" and hasattr(ctypes.CDLL(None), "malloc_trim")
FLOOR = 1_000_000  # anything less is the allocators' noise, and would give wild ratios
RESET_PEAK = "5"  # see clear_refs in proc(5)
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, PR_SET_THP_DISABLE = -1, -3, 41  # from malloc.h and prctl.h


class Added(NamedTuple):
    peak: int  # the most bytes that the job held at once
    kept: int  # the bytes still held once it has ended and its result is dropped


def status(field, text=None):
    """A size in bytes from /proc/self/status, or from the text of another process's."""
    return 1024 * int(re.search(rf"^{field}:\s*(\d+) kB", text or Path("/proc/self/status").read_text(), re.M)[1])


def needs_linux():
    if not CAN_MEASURE:
        raise SkipNotImplemented("memory is measured only on Linux with glibc")


def stop_pooling():
    """Make the allocators give back what is freed. Their pools would hide a leak, or pass for one.

    This slows the process for good, so nothing may be timed in it afterwards.
    """
    import pyarrow as pa

    pa.set_memory_pool(pa.system_memory_pool())
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_THRESHOLD, 1 << 17)  # the defaults, which glibc raises as it goes unless they are set
    libc.mallopt(M_TRIM_THRESHOLD, 1 << 17)
    libc.prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))  # or memory would come 2 MB at a time


def in_use():
    """Resident bytes, once the heap's free pages are given back, so that a job cannot grow unseen in them."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return status("VmRSS")


def added_by(job):
    """What a second run of `job()` adds. The first pays for imports and for the compiler."""
    needs_linux()
    stop_pooling()
    gc.freeze()  # what exists already is not the job's garbage, and is slow to walk
    try:
        job()
        before = in_use()
        Path("/proc/self/clear_refs").write_text(RESET_PEAK)
        job()
        return Added(max(status("VmHWM") - before, FLOOR), max(in_use() - before, FLOOR))
    finally:
        gc.unfreeze()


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
    """Like `peak_memory`, for what the method leaks. Add it where the peak is large enough to hide a leak."""
    return _tracker("kept", method)
