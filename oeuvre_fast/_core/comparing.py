"""Comparing the settings of saved work with those that it is asked to resume with."""

from collections.abc import Hashable
from typing import NamedTuple


class Difference(NamedTuple):
    path: tuple[Hashable, ...]  # the keys and positions that lead to it
    saved: object
    new: object


def first_difference(saved: object, new: object, path: tuple[Hashable, ...] = ()) -> Difference | None:
    """The first place where two values differ, looking inside dicts and lists.

    Dicts differ as wholes unless they have the same keys in the same order, and so do lists of different lengths.
    """
    if isinstance(saved, list) and isinstance(new, list) and len(saved) == len(new):
        saved, new = dict(enumerate(saved)), dict(enumerate(new))
    if not (isinstance(saved, dict) and isinstance(new, dict)):
        return None if saved == new else Difference(path, saved, new)
    if list(saved) != list(new):
        return Difference(path, saved, new)
    return next(filter(None, (first_difference(saved[key], new[key], (*path, key)) for key in new)), None)
