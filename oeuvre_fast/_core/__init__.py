"""What every layer shares: settings and state, errors, limits, and the catalogue of public classes."""
