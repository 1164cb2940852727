"""When a difference between two commits counts as a regression."""

import math
import statistics

SLOWER = 1.15  # half way to a 30% slowdown, which must be caught
LARGER, SPARE_BYTES = 1.15, 3_000_000  # the spare bytes are for the allocators' noise
LESS_ACCURATE, SLACK = 1.03, 0.003  # tracked values are seeded; the slack is for those near zero

CLEAR = 1.07  # a ratio under this needs no more samples
MOST_PAIRS = 60


def typical_times(old, new, seconds):
    """The old median time, and that times the median ratio, from two functions that each take a sample.

    The two take turns, and swap places each time, so that whatever else the machine is doing slows both alike.
    """
    old_times, ratios, spent = [], [], 0.0
    while len(ratios) < MOST_PAIRS and (len(ratios) < 3 or spent < seconds):
        times = [old(), new()] if len(ratios) % 2 else [new(), old()][::-1]
        old_times.append(times[0])
        ratios.append(times[1] / times[0])
        spent += sum(times)
        if len(ratios) >= 9 and statistics.median(ratios) < CLEAR:
            break
    typical = statistics.median(old_times)
    return typical, typical * statistics.median(ratios)


def is_worse(unit, old, new):
    if unit == "seconds":
        return new > old * SLOWER
    if unit == "bytes":
        return new > old * LARGER + SPARE_BYTES
    return new > old + abs(old) * (LESS_ACCURATE - 1) + SLACK or (math.isnan(new) and not math.isnan(old))
