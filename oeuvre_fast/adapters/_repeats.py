"""Telling a second epoch from fresh rows, some of which may be equal by chance.

In rows that come in random order, the odds that the next is a second sighting and not a first are about 2 N2 to N1,
where Nk rows have been seen exactly k times (Good and Turing). That holds however many duplicates there are. When a
second epoch begins, first sightings cease. A CUSUM test weighs each first or second sighting between the two accounts.
"""

import math

import numpy as np

MOST_KEPT = 4096  # distinct rows
# These are heuristics, which trade false notices against delay.
COPIED_SHARE = 0.9  # of the rows of a second epoch; not all, since the first may have dropped its last batch
LEAST_CHANCE = 0.25  # of a second sighting in fresh rows, so that a rise in honest duplicates is no evidence
DOUBT = 2.0  # the evidence at which no decision should be made
DOUBT_LASTS = 1 / 16  # of the stream, unless more evidence comes
PROOF, PROOF_PER_ROW = 20.0, 0.1  # the bar rises with N1, so that one batch that is sent twice is no epoch
FEWEST_IN_TURN = 64  # repeats in strict turn, which give away a data set too small for the CUSUM


class Repeats:
    """Watches the fingerprints of a stream's rows, which are spread evenly over 64 bits.

    It counts only those under a ceiling, which falls as the stream grows. They are a random sample of the distinct
    rows, and each is counted every time that it comes.
    """

    def __init__(self) -> None:
        self.found = False
        self._sightings: dict[int, int] = {}
        self._ceiling = 2**64 - 1
        self._once = self._twice = 0  # N1 and N2
        self._evidence = 0.0
        self._rows, self._doubt_until = 0, 0.0
        self._in_turn = 0  # rows, while none has come again before all the others have; then -1

    @property
    def suspected(self) -> bool:
        """Whether the rows repeat, or the latest ones may be the start of that."""
        return self.found or (self._evidence > DOUBT and self._rows <= self._doubt_until)

    def watch(self, fingerprints: np.ndarray) -> None:
        """Take a batch."""
        self._rows += len(fingerprints)
        sightings, new = self._sightings, set()
        for row in fingerprints[fingerprints <= self._ceiling].tolist():
            before = sightings.get(row, 0)
            sightings[row] = before + 1
            if before == 0:
                new.add(row)
                self._once += 1
                if self._evidence:
                    self._evidence = max(0.0, self._evidence + math.log(1 - COPIED_SHARE))
            elif before == 1:
                if row not in new:  # the model has not yet learnt from this batch
                    self._weigh_second_sighting()
                self._once -= 1
                self._twice += 1
            elif before == 2:
                self._twice -= 1
            if self._in_turn >= 0:
                self._in_turn = self._in_turn + 1 if before == self._in_turn // len(sightings) else -1
        self.found |= 1 < len(sightings) <= self._in_turn - FEWEST_IN_TURN and not new
        while len(self._sightings) > MOST_KEPT:
            self._thin()

    def _weigh_second_sighting(self) -> None:
        chance = max(LEAST_CHANCE, 2 * self._twice / (self._once + 2 * self._twice))
        self._evidence += math.log(COPIED_SHARE / chance + 1 - COPIED_SHARE)
        self._doubt_until = self._rows * (1 + DOUBT_LASTS)
        self.found |= self._evidence > PROOF + PROOF_PER_ROW * self._once

    def _thin(self) -> None:
        self._ceiling //= 2
        self._sightings = {row: count for row, count in self._sightings.items() if row <= self._ceiling}
        counts = list(self._sightings.values())
        self._once, self._twice, self._in_turn = counts.count(1), counts.count(2), -1
