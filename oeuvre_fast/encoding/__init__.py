"""From Arrow columns of numbers, categories and dates to features."""
