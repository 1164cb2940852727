"""Compare two commits on the asv benchmarks, in a way that a noisy machine does not fool."""
