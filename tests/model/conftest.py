import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def shop():
    """A frame with numbers, gaps, categories and dates, and a column for each task."""
    rng, n = np.random.default_rng(0), 1500
    price, town = rng.normal(50, 20, n).round(2), rng.choice(["Oslo", "Rome", "Lima", "Pune"], n)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 400, n), "D")
    signal = (price - 50) / 20 + (town == "Rome") * 2 - (town == "Oslo") + 0.5 * rng.normal(size=n)
    frame = pd.DataFrame({"price": price, "town": town, "age": rng.integers(18, 80, n).astype(float), "day": day})
    frame.loc[rng.random(n) < 0.1, "age"] = np.nan
    frame.loc[rng.random(n) < 0.05, "town"] = None
    targets = {
        "regression": pd.Series(100 + 10 * signal, name="y"),
        "binary": pd.Series(np.where(signal > 0, "yes", "no"), name="y"),
        "multiclass": pd.Series(np.array(["a", "b", "c", "d", "e"])[np.digitize(signal, [-1, 0, 1, 2])], name="y"),
    }
    return frame, targets
