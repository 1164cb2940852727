"""scikit-learn checks a frame's column names only if they are text. These check the others."""

from oeuvre_fast._core.errors import DataError
from oeuvre_fast._inputs.containers import UserData, is_a


def unchecked_names(X: UserData) -> list[object] | None:
    if is_a(X, "pandas", "DataFrame") and not all(isinstance(name, str) for name in X.columns):
        return X.columns.tolist()
    return None


def check_names(X: UserData, known: list[object] | None) -> None:
    """Another number of columns is left for scikit-learn to refuse."""
    for new, old in zip(unchecked_names(X) or [], known, strict=False) if known else ():
        if new != old:
            remedy = "give the same columns in the same order, or pass X.to_numpy() if the positions are right"
            raise DataError(f"X has the column {new!r} where the model began with {old!r}; {remedy}", 0)
