"""A program written against the release keeps working: no name, argument, default or flag goes."""

import json
from itertools import takewhile
from pathlib import Path

import pytest

from tests.public.surface import surface

RELEASED = json.loads((Path(__file__).parent / "released.json").read_text())


def still_serves(released, now):
    """Whether every call that suited the released arguments means the same under these."""
    now = [name if (name := word.partition("=")[0]) in released else word for word in now]  # it may gain a default
    positional = list(takewhile(lambda word: not word.startswith("*"), released))
    kept = now[: len(positional)] == positional and set(released) - {"*"} <= set(now)
    return kept and all("=" in word or word.startswith("*") for word in set(now) - set(released))


def test_nothing_public_has_gone():
    now = surface()
    assert [name for name, words in RELEASED.items() if name not in now or not still_serves(words, now[name])] == []


@pytest.mark.parametrize(
    ("now", "serves"),
    [
        (["X", "y=None", "*", "every=1", "more=0"], True),
        (["X", "y=None", "every=1"], True),
        (["X", "y=None"], False),
        (["X", "y=None", "*", "every=2"], False),
        (["X", "*", "y=None", "every=1"], False),
        (["X", "y=None", "*", "every=1", "needed"], False),
    ],
)
def test_a_break_would_be_seen(now, serves):
    assert still_serves(["X", "y=None", "*", "every=1"], now) == serves
