"""What a release pickled opens here, shows the same numbers, and goes on."""

import importlib
import json
import pickle
import pickletools
import sys
from pathlib import Path

import numpy as np
import pytest

from oeuvre_fast import reference
from tests.checkpoint.cases import assert_goes_on, assert_predicts_as_it_did
from tests.checkpoint.pickle_cases import PICKLES, write_inputs
from tests.public.surface import PACKAGES

pytestmark = pytest.mark.filterwarnings("ignore::oeuvre_fast.DependenceWarning")

PICKLED = set(PACKAGES) - {"oeuvre_fast.reference"}
FORMATS = {"13a7e95": 1, "ca9e348": 4}  # of each release's checkpoints
KEPT = {path.stem: pickle.loads(path.read_bytes()) for path in sorted(Path(__file__).parent.glob("pickles/*.pickle"))}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("inputs"))
        write_inputs()
        yield


@pytest.mark.parametrize(
    ("release", "name"), [(release, name) for release in KEPT for name in KEPT[release]["objects"]]
)
def test_a_kept_pickle_goes_on_with_the_same_numbers(release, name, inputs):
    pickled, expected = KEPT[release]["objects"][name]
    assert_predicts_as_it_did(release, name, pickle.loads(pickled), KEPT[release]["rest"])
    found = PICKLES[name][1](pickle.loads(pickled), KEPT[release]["rest"])
    if isinstance(expected, str):
        assert found == expected
    else:
        assert_goes_on(name, FORMATS[release], found, expected)


def test_every_released_class_is_kept():
    pickles = [pickled for pickled, _ in KEPT["ca9e348"]["objects"].values()]
    named = {word for pickled in pickles for _, word, _ in pickletools.genops(pickled) if isinstance(word, str)}
    released = json.loads((Path(__file__).parents[1] / "public/released.json").read_text("utf-8"))
    places = [name.rpartition(".") for name in released]
    public = [getattr(importlib.import_module(package), name) for package, _, name in places if package in PICKLED]
    classes = {one.__name__ for one in public if isinstance(one, type)}
    assert classes - named == {"Estimator", "Learner", "Stream"}  # bases, kept through a user's subclass


@pytest.mark.parametrize("name", ["blended", "oeuvre"])
def test_an_old_module_does_not_replace_the_function_of_its_name(name):
    function = getattr(reference, name)
    assert pickle.loads(f"coeuvre_fast.reference.{name}\n{name}\n.".encode()) is function
    assert getattr(reference, name) is function


def test_the_losses_that_the_oldest_reference_models_hold_are_found():
    softmax = pickle.loads(b"coeuvre_fast.reference.losses\nsoftmax\n.")
    assert softmax(np.zeros(4), 0.0) == pytest.approx(np.log(4))


def test_an_old_folder_that_an_upgrade_left_behind_hides_no_class(tmp_path, monkeypatch):
    (tmp_path / "standardised" / "__pycache__").mkdir(parents=True)  # pip does not remove the cached kernels
    learners = importlib.import_module("oeuvre_fast.learners")
    monkeypatch.setattr(learners, "__path__", [*learners.__path__, str(tmp_path)])
    monkeypatch.delitem(sys.modules, "oeuvre_fast.learners.standardised", raising=False)
    assert pickle.loads(b"coeuvre_fast.learners.standardised\nStandardised\n.").__name__ == "Standardised"
