"""Covariates' cells as numbers: text becomes codes into a list of categories."""

import numpy as np
import pandas as pd

from farcast.data.ids import distinct
from farcast.io.cells import Numbers

UNSEEN = -1.0  # the code of a category that the training data did not have


def encode(column: pd.Series, numbers: Numbers, levels: tuple[str, ...] | None) -> np.ndarray:
    if levels is None:
        return numbers(column)
    codes, texts = distinct(column)
    place = {level: float(code) for code, level in enumerate(levels)}
    return np.array([place.get(text, UNSEEN) if text else np.nan for text in texts])[codes]


def find_levels(column: pd.Series, numbers: Numbers) -> tuple[str, ...] | None:
    """A text column's categories. None for numbers and for true-or-false."""
    if not isinstance(column.dtype, pd.CategoricalDtype) and (
        not numbers.share(column) <= 0.5 or numbers.is_flag(column)
    ):
        return None
    return tuple(sorted(set(distinct(column)[1]) - {""}))
