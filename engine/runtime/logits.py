"""From a decoder's raw scores to probabilities."""

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.float32]


def softmax(logits: Logits) -> Logits:
    weights = np.exp(logits - logits.max())
    return np.asarray(weights / weights.sum(), np.float32)
