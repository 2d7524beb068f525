"""Brink's forecast, and the gradient boosting that it is compared with."""

import lightgbm
import numpy as np
from logs import Log
from sklearn.ensemble import HistGradientBoostingClassifier


def least_leaf(states: int) -> int:
    return int(np.clip(states // 200, 10, 200))


def boosting(log: Log, horizon: int) -> HistGradientBoostingClassifier:
    known = log.scored(horizon)
    trees = HistGradientBoostingClassifier(max_iter=200, learning_rate=0.05, l2_regularization=10, max_features=0.3)
    trees.set_params(min_samples_leaf=least_leaf(known.sum()), early_stopping=False, random_state=0)
    return trees.fit(log.observations[known], log.fails_within(horizon)[known])


def light_boosting(log: Log, horizon: int) -> lightgbm.Booster:
    """The same trees in LightGBM, which predicts faster and gives SHAP values."""
    known = log.scored(horizon)
    settings = {"objective": "binary", "learning_rate": 0.05, "lambda_l2": 10, "feature_fraction_bynode": 0.3}
    settings |= {"min_data_in_leaf": least_leaf(known.sum()), "verbosity": -1, "seed": 0}
    return lightgbm.train(settings, lightgbm.Dataset(log.observations[known], log.fails_within(horizon)[known]), 200)
