"""The stated limits of a table and of a file. Input past one is refused before it can use much memory or time."""

COLUMNS = 100_000
CELLS = 1 << 25  # rows times columns of one block of JSON Lines, whose rows may share few keys
FEATURES = 1 << 26
CATEGORY_SLOTS = 1 << 20
POOLED_SLOTS = 1 << 22  # of indexed rows, for all the columns together. The last quarter are shared

LINE_BYTES = 16 << 20
QUOTED_ROW_BYTES = 1 << 20  # a row that runs over several lines
FEATURE_INDEX = (1 << 32) - 1

_PIECE_CELLS = 1 << 18


def rows_per_piece(columns: int) -> int:
    """Saved runs' checksums of Parquet and .npy files count in these units, so they must stay as they are."""
    return max(64, _PIECE_CELLS // max(columns, 1))
