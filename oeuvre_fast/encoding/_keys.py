"""The names of nested values. The key "a.b" is `a\\.b`, so that it stays apart from the "b" inside "a"."""

from collections import Counter
from collections.abc import Collection


def escaped(key: str) -> str:
    return key.replace(".", "\\.")


def column_names(keys: Collection[str]) -> dict[str, str]:
    """Each key by its column's name, which has escapes only where it needs them to differ from another."""
    plain = [key.replace("\\.", ".") for key in keys]
    counts = Counter(plain)
    return {name if counts[name] == 1 else key: key for name, key in zip(plain, keys, strict=True)}
