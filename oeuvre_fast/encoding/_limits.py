"""The stated limits of a table. Input past one is refused before it can use much memory or time."""

COLUMNS = 100_000
CELLS = 1 << 25  # rows times columns of one block of JSON Lines, whose rows may share few keys
FEATURES = 1 << 26
CATEGORY_SLOTS = 1 << 20
POOLED_SLOTS = 1 << 22  # of indexed rows, for all the columns together. The last quarter are shared
