import copy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import oeuvre_fast as of
from oeuvre_fast.cli import main

TASKS = ["regression", "binary", "multiclass"]
FORMS = {
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "dicts": lambda frame: frame.to_dict("records"),
    "categorical": lambda frame: frame.astype({"town": "category"}),
    "dates as text": lambda frame: frame.assign(day=frame.day.dt.strftime("%Y-%m-%d")),
}


def outputs(model, X):
    return model.predict_proba(X) if model.classes_ else model.predict(X)


def trained(X, y, **settings):
    model = of.OnlineModel(**settings)
    model.learn_many(X, y)
    return model


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_numbers(shop, task, form):
    X, y = shop[0], shop[1][task]
    first, other = trained(X, y), trained(FORMS[form](X), y.to_numpy())
    assert other.estimate == pytest.approx(first.estimate, rel=1e-9)
    assert outputs(first, FORMS[form](X)) == pytest.approx(outputs(first, X), rel=1e-9)
    assert outputs(other, X) == pytest.approx(outputs(first, X), rel=1e-9)


@pytest.mark.parametrize("task", TASKS)
def test_a_file_gives_the_numbers_of_its_frame(shop, task, tmp_path):
    X, y = shop[0], shop[1][task]
    X.assign(y=y).to_csv(tmp_path / "shop.csv", index=False)
    assert main(["run", str(tmp_path / "shop.csv"), "--target", "y", "--save", str(tmp_path / "m"), "-q"]) == 0
    from_file, from_frame = of.load(tmp_path / "m"), trained(X, y)
    for _ in range(2):
        assert from_file.steps == from_frame.steps and from_file.classes_ == from_frame.classes_
        assert from_file.interval() == pytest.approx(from_frame.interval(), rel=1e-9)
        assert outputs(from_file, X) == pytest.approx(outputs(from_frame, X), rel=1e-9)
        for model in from_file, from_frame:
            model.learn_many(X[:300], y[:300])


def test_it_equals_a_standardised_learner_on_an_array():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 4)) * [1, 100, 0.01, 5]
    y = X @ [1, 0.01, 50, 0] + rng.normal(size=800)
    model, learner = of.OnlineModel(), of.Standardised(of.OGD())
    trace, expected = model.learn_many(X, y), of.evaluate(learner, X, y, estimator=of.BlendedOeuvre())
    assert trace.estimate == pytest.approx(expected.estimate, rel=1e-12)
    assert model.predict(X) == pytest.approx(learner.predict(X), rel=1e-12)


def test_the_order_of_columns_and_categories_does_not_matter(shop):
    X, y = shop[0], shop[1]["binary"]
    model = trained(X, y)
    other = X[X.columns[::-1]].sort_values("town", ascending=False)
    assert model.predict_proba(other) == pytest.approx(model.predict_proba(X)[other.index], rel=1e-12)
    assert np.mean(model.predict(X) == y) > 0.85


def test_predicting_changes_nothing_and_a_new_category_sets_no_feature(shop):
    X, y = shop[0], shop[1]["binary"]
    model = trained(X[:1000], y[:1000])
    untouched = copy.deepcopy(model)
    strange = [model.predict_proba(X[:50].assign(town=name)) for name in ("Kyiv", "Quito")]
    assert strange[0] == pytest.approx(strange[1]) and model.predict_one(X.iloc[0].to_dict() | {"town": "Riga"})
    assert list(model.learn_many(X[1000:], y[1000:]).current) == list(untouched.learn_many(X[1000:], y[1000:]).current)


def test_a_missing_column_is_an_error_and_a_new_one_is_passed_over(shop):
    X, y = shop[0], shop[1]["regression"]
    model = trained(X, y)
    with pytest.raises(ValueError, match=r"lacks.*'age'"):
        model.predict(X.drop(columns="age"))
    with pytest.warns(UserWarning, match="'extra' is not in the first rows"):
        assert list(model.predict(X.assign(extra=1.0)[["extra", *X.columns]])) == list(model.predict(X))


@pytest.mark.parametrize("labels", [[False, True], [-1, 1], ["ham", "spam"], [3, 7], [0.0, 1.0]])
def test_labels_come_back_as_they_were_given(shop, labels):
    X, y = shop[0], [labels[k] for k in (shop[1]["binary"] == "yes").tolist()]
    model = trained(X, y)
    assert model.classes_ == labels and list(map(type, model.classes_)) == list(map(type, labels))
    assert np.mean(model.predict(X) == y) > 0.85


def test_the_target_can_be_named(shop):
    X, y = shop[0], shop[1]["binary"]
    model = trained(X.assign(y=y), "y")
    assert list(model.predict(X.assign(y=y))) == list(trained(X, y).predict(X))


def test_the_rows_before_a_bad_one_are_kept(shop):
    X, y = shop[0].astype({"price": object}), shop[1]["regression"]
    model = trained(X[:500], y[:500])
    X.loc[700, "price"] = "cheap"
    with pytest.raises(ValueError, match=r"'price'.*'cheap' is not a number") as caught:
        model.learn_many(X[500:], y[500:])
    assert caught.value.row == 200 and model.steps == 700


def test_it_warns_when_a_constant_is_better(shop):
    with pytest.warns(UserWarning, match="worse than a constant"):
        trained(shop[0][["price"]], shop[1]["regression"], learner=of.OGD(learning_rate=1e-9), standardise=False)


def test_sparse_rows_give_the_learner_s_own_numbers():
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((400, 1000), density=0.01, format="csr", rng=rng), rng.integers(0, 2, 400)
    model, learner = trained(X, y, learner=of.FTRL(loss="logistic"), standardise=False), of.FTRL(loss="logistic")
    of.evaluate(learner, X, y)
    assert model.predict_proba(X) == pytest.approx(learner.predict_proba(X), rel=1e-12)


@pytest.mark.parametrize(
    ("make", "classes"),
    [(of.OGD, 0), (lambda: of.Standardised(of.FTRL()), 0), (lambda: of.OGD(loss="softmax", classes=3), 3)],
)
def test_served_predictions_are_those_made_before_each_step(make, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = rng.integers(0, classes, 300) if classes else 5 + X[:, 0]
    trace, slow = of.evaluate(make(), X, y, predictions=True), make()
    of.evaluate(slow, X[:1], y[:1])
    for t in range(1, 300):
        assert trace.prediction[t] == pytest.approx(slow.decision_function(X[t : t + 1])[0], rel=1e-9, abs=1e-12)
        of.evaluate(slow, X[t : t + 1], y[t : t + 1])
    thinned = of.evaluate(make(), X, y, predictions=True, every=7)
    assert thinned.prediction == pytest.approx(trace.prediction[thinned.step - 1])


def test_an_empty_frame_changes_nothing(shop):
    model = trained(shop[0], shop[1]["binary"])
    assert len(model.learn_many(shop[0][:0], pd.Series([], dtype=str))) == 0 == len(model.predict(shop[0][:0]))
    assert model.steps == 1500
