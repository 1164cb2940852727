"""`Drifting`: the settings that the built-in streams share."""

import numpy as np

from oeuvre_fast._core.arguments import number
from oeuvre_fast.studies.streams._base import Stream
from oeuvre_fast.studies.streams._contracts import StreamKernel
from oeuvre_fast.studies.streams._kernel import Distribution
from oeuvre_fast.studies.streams._sampling import sampling_kernel

_USUAL_DRIFT_AT = {None: 0.5, "sudden": 0.5, "gradual": 0.0}
_USUAL_DRIFT_EVERY = 0.25


class Drifting(Stream):
    """A built-in stream, which may move from one concept towards a second, and whose rows may be correlated."""

    def __init__(
        self,
        drift: str | None,
        drift_at: float | None,
        drift_size: float,
        drift_every: float | None,
        correlation: float,
    ) -> None:
        if drift not in (None, "sudden", "gradual", "recurring"):
            raise ValueError(f'drift must be "sudden", "gradual" or "recurring", or left out; got {drift!r}')
        self.drift = drift
        self.drift_at = None if drift_at is None else number("drift_at", drift_at, most=1)
        self.drift_size = number("drift_size", drift_size, most=1)
        self.drift_every = None if drift_every is None else number("drift_every", drift_every, above=0, most=1)
        self.correlation = number("correlation", correlation, most=1)
        if drift is None and (drift_at is not None or drift_size != 1):
            raise ValueError('drift_at and drift_size need drift="sudden", "gradual" or "recurring"')
        if drift != "recurring" and drift_every is not None:
            raise ValueError('drift_every needs drift="recurring"')
        if self.correlation == 1:
            raise ValueError("correlation must be below 1, or every row would be the first")

    def _steps_between_drifts(self, steps: int) -> int:
        """In a run of this length; or 0 if the drift does not recur."""
        return max(1, round(steps * (self.drift_every or _USUAL_DRIFT_EVERY))) if self.drift == "recurring" else 0

    def _steps_before_drift(self, steps: int) -> int:
        if self.drift_at is not None:
            return round(steps * self.drift_at)
        return self._steps_between_drifts(steps) or round(steps * _USUAL_DRIFT_AT[self.drift])

    def _kernel(
        self, kind: type[Distribution], steps: int, normals_per_row: int = 0, /, **fields: float | np.ndarray
    ) -> StreamKernel:
        """The kernel for a distribution with these fields, and this stream's drift over a run of this length."""
        start = float(self._steps_before_drift(steps))
        return sampling_kernel(
            kind,
            normals_per_row,
            drift_from=start,
            drift_steps=max(1.0, steps - start) if self.drift == "gradual" else 1.0,
            drift_size=self.drift_size if self.drift else 0.0,
            drift_every=self._steps_between_drifts(steps),
            correlation=self.correlation,
            **fields,
        )


def checked_tails(tails: float | None) -> float | None:
    return None if tails is None else number("tails (the degrees of freedom of Student's t)", tails, above=2, most=1e6)
