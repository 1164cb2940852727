"""Column names that are not text, which scikit-learn itself does not check."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import SGDRegressor

from oeuvre_fast.adapters.sklearn import OnlineRegressor, TrackedModel


@pytest.mark.parametrize("make", [OnlineRegressor, lambda: TrackedModel(SGDRegressor(random_state=0))])
def test_another_order_is_refused(make):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)))
    model = make().partial_fit(X, X[0]).partial_fit(X, X[0])
    for call in model.predict, lambda X: model.partial_fit(X, X[0]):
        with pytest.raises(ValueError, match="column 2 where the model began with 0"):
            call(X[[2, 1, 0]])
    np.testing.assert_allclose(model.predict(X), model.predict(X.to_numpy()))
