"""The stated limits. Input past one is refused before it can use much memory or time."""

LINE_BYTES = 16 << 20
QUOTED_ROW_BYTES = 1 << 20  # a row that runs over several lines
COLUMNS = 100_000
CELLS = 1 << 25  # rows times columns of one block of JSON Lines, whose rows may share few keys
FEATURE_INDEX = (1 << 32) - 1
FEATURES = 1 << 26
CATEGORY_SLOTS = 1 << 20
CLASSES = 1_000
NESTING = 32
