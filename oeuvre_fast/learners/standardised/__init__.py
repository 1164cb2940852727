"""`Standardised`, its equations, and their fast path."""
