"""The peer of Brink's direction: the `lime` package, on gradient boosting that predicts a failure from the state."""

import numpy as np
from lime.lime_tabular import LimeTabularExplainer
from logs import Array
from sklearn.ensemble import HistGradientBoostingClassifier


def lime_directions(x: Array, y: Array, states: Array, seed: int) -> Array:
    """Learn y from the rows of x, and return LIME's weights at each state, for a deviation of each feature."""
    boosting = HistGradientBoostingClassifier(
        max_iter=200, learning_rate=0.05, min_samples_leaf=200, l2_regularization=10, max_features=0.3
    )
    boosting.set_params(early_stopping=False, random_state=seed).fit(x, y)
    lime = LimeTabularExplainer(x, discretize_continuous=False, sample_around_instance=True, random_state=seed)
    found = [dict(lime.explain_instance(state, boosting.predict_proba).as_map()[1]) for state in states]
    return np.array([[weights[i] for i in range(x.shape[1])] for weights in found])
