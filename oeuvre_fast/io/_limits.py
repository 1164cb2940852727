"""The stated limits. Input past one is refused before it can use much memory or time."""

from oeuvre_fast.encoding import _flatten

LINE_BYTES = 16 << 20
QUOTED_ROW_BYTES = 1 << 20  # a row that runs over several lines
COLUMNS = _flatten.MOST_COLUMNS
CELLS = 1 << 25  # rows times columns of one block of JSON Lines, whose rows may share few keys
FEATURE_INDEX = (1 << 32) - 1
FEATURES = 1 << 26
CATEGORY_SLOTS = 1 << 20
CLASSES = 1_000
NESTING = _flatten.DEEPEST

_PIECE_CELLS = 1 << 18


def rows_per_piece(columns: int) -> int:
    """Saved runs' checksums of Parquet and .npy files count in these units, so they must stay as they are."""
    return max(64, _PIECE_CELLS // max(columns, 1))
