"""Older pickles of adapters, which hold each attribute as it was."""

from oeuvre_fast._core.component import State


def as_component(saved: State) -> State:
    """A setting was `_given_name` or, in the first release, `name`. Any other attribute was state."""
    if "settings" in saved:
        return saved
    attributes = {name.removeprefix("_given_"): value for name, value in saved.items()}
    if attributes.get("scorecard", ...) is None:  # `Tracked` has one that is no setting
        del attributes["scorecard"]
    return {
        "settings": {name: value for name, value in attributes.items() if not name.startswith("_")},
        "state": {name[1:]: value for name, value in attributes.items() if name.startswith("_")},
    }


def with_later_attributes(saved: State) -> State:
    """Of an `OnlineClassifier` or an `OnlineRegressor`. In the first release they had no scorecard."""
    if "scorecard" in saved or "learner_" not in saved:
        return {"scorecard": None} | saved
    return saved | {"scorecard": None, "scorecard_": None, "_recipes": {"scorecard": None}}
