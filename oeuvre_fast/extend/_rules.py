"""How a check reports a broken rule."""

import contextlib
from collections.abc import Iterator

import numpy as np


class ContractError(AssertionError):
    """A part breaks a rule that the loop relies on."""


@contextlib.contextmanager
def rule(text: str) -> Iterator[None]:
    """A block in which any error means that this rule is broken."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, ContractError) else f"{type(error).__name__}: {error}"
        raise ContractError(f"{text}. {cause}") from error


def require(holds: bool | np.bool_, otherwise: str) -> None:
    if not holds:
        raise ContractError(otherwise)


def require_same(found: np.ndarray, expected: np.ndarray, otherwise: str) -> None:
    require(np.array_equal(found, expected), otherwise)
