"""When a difference between two commits counts as a regression."""

import math
import statistics

SLOWER = 1.15  # half way to a 30% slowdown, which must be caught
LARGER = 1.15
LESS_ACCURATE, SLACK = 1.03, 0.003  # tracked values are seeded; the slack is for those near zero

CLEAR = 1.07  # a ratio under this needs no more samples
MOST_PAIRS = 60


def median_ratio(old, new, seconds):
    """The median ratio of times, from two functions that each take a sample.

    The two take turns, and swap places each time, so that whatever else the machine is doing slows both alike.
    """
    ratios, spent = [], 0.0
    while len(ratios) < MOST_PAIRS and (len(ratios) < 3 or spent < seconds):
        times = [old(), new()] if len(ratios) % 2 else [new(), old()][::-1]
        ratios.append(times[1] / times[0])
        spent += sum(times)
        if len(ratios) >= 9 and statistics.median(ratios) < CLEAR:
            break
    return statistics.median(ratios)


def is_worse(kind, old, new):
    if kind == "track":
        return new > old + abs(old) * (LESS_ACCURATE - 1) + SLACK or (math.isnan(new) and not math.isnan(old))
    return new > old * (SLOWER if kind == "time" else LARGER)
