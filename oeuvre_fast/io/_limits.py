"""The stated limits of a file. `encoding` has those of any table."""

LINE_BYTES = 16 << 20
QUOTED_ROW_BYTES = 1 << 20  # a row that runs over several lines
FEATURE_INDEX = (1 << 32) - 1

_PIECE_CELLS = 1 << 18


def rows_per_piece(columns: int) -> int:
    """Saved runs' checksums of Parquet and .npy files count in these units, so they must stay as they are."""
    return max(64, _PIECE_CELLS // max(columns, 1))
