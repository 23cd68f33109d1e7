"""A logistic regression whose features may be missing."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


class LinearModel:
    """Gives the log-odds of fake. A missing feature counts as average: that evidence was found can be a shortcut."""

    def __init__(self, features: ArrayLike, is_fake: ArrayLike, weights: ArrayLike | None = None) -> None:
        imputer, scaler = SimpleImputer(keep_empty_features=True), StandardScaler()
        model = LogisticRegression(class_weight="balanced")
        make_pipeline(imputer, scaler, model).fit(features, is_fake, logisticregression__sample_weight=weights)
        # As one dot product, since the pipeline's own checks would take longer than all the rest of a verdict.
        self.weights = model.coef_[0] / scaler.scale_
        self._means, self._intercept = scaler.mean_, model.intercept_[0]

    def __call__(self, features: ArrayLike) -> Any:
        return np.nan_to_num(features - self._means) @ self.weights + self._intercept
