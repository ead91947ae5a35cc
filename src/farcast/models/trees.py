"""CatBoost, set to be silent and repeatable and to write no files, with its trees kept as arrays.

Its trees are oblivious: one feature and threshold for each level. So forecasting is a few array operations, and a
saved model depends on no version of CatBoost.
"""

import json
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from farcast.errors import MachineError
from farcast.models.base import FitContext
from farcast.persistence.components import saved_as
from farcast.runtime import batches, cores, thread_map


@saved_as("trees", "features thresholds leaves bias")
@dataclass(frozen=True, eq=False)
class Trees:
    features: np.ndarray  # trees x levels
    thresholds: np.ndarray
    leaves: np.ndarray  # trees x 2 ** levels
    bias: float

    @cached_property
    def _tests(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct pairs of a feature and a threshold; and as trees x levels, which each node has."""
        tests, which = np.unique(np.c_[self.features.ravel(), self.thresholds.ravel()], axis=0, return_inverse=True)
        return tests, which.reshape(self.features.shape)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        tests, which = self._tests
        bits = (1 << np.arange(self.features.shape[1], dtype=np.uint8))[:, None]
        starts = np.arange(len(self.leaves), dtype=np.int32)[:, None] * self.leaves.shape[1]

        def evaluate(part: slice) -> np.ndarray:
            columns = np.ascontiguousarray(x[part].T, np.float32)
            passed = (columns[tests[:, 0].astype(int)] > tests[:, 1:].astype(np.float32)).view(np.uint8)
            leaf = np.zeros((len(self.leaves), columns.shape[1]), np.uint8)
            for level, bit in enumerate(bits):
                leaf += passed[which[:, level]] * bit
            return np.asarray(self.leaves.take(leaf + starts).sum(axis=0, dtype=float) + self.bias)

        return np.concatenate([np.zeros(0), *thread_map(evaluate, batches(len(x), 1024))])

    def plus(self, more: "Trees") -> "Trees":
        arrays = (np.r_[getattr(self, name), getattr(more, name)] for name in ("features", "thresholds", "leaves"))
        return Trees(*arrays, self.bias + more.bias)  # type: ignore[call-arg]


class _Deadline:
    def __init__(self, ctx: FitContext) -> None:
        self.ctx = ctx

    def after_iteration(self, info: Any) -> bool:
        return not self.ctx.expired


def fit_trees(
    x: np.ndarray, y: np.ndarray, ctx: FitContext, weight: np.ndarray | None = None, depth: int = 6, **settings: Any
) -> Trees:
    """`settings` are CatBoost's. Where it would refuse, with nothing to learn, the result is a constant."""
    from catboost import CatBoost, CatBoostError, Pool

    if len(y) < 20 or np.ptp(y) == 0 or not (np.nan_to_num(x) != np.nan_to_num(x[0])).any():
        bias = float(y.mean()) if len(y) else 0.0
        return Trees(np.zeros((0, depth), int), np.zeros((0, depth)), np.zeros((0, 2**depth), np.float32), bias)
    quiet = {"allow_writing_files": False, "logging_level": "Silent", "thread_count": cores(), "random_seed": ctx.seed}
    model = CatBoost({"depth": depth, "boosting_type": "Plain"} | quiet | settings)
    model.fit(Pool(x, y, weight=weight), callbacks=[_Deadline(ctx)] if ctx.limited else None)
    try:
        with tempfile.TemporaryDirectory() as folder:  # its only way to give out the trees
            model.save_model(str(path := Path(folder, "trees.json")), "json")
            found = json.loads(path.read_bytes())
    except (OSError, CatBoostError, json.JSONDecodeError) as error:
        raise MachineError(
            "Cannot write the boosted trees to the temporary folder. Free some space there, or set TMPDIR to another."
        ) from error
    trees = found["oblivious_trees"]
    features, thresholds = np.zeros((len(trees), depth), int), np.full((len(trees), depth), np.inf)
    leaves = np.zeros((len(trees), 2**depth), np.float32)
    for place, tree in enumerate(trees):
        for level, split in enumerate(tree["splits"] or ()):
            features[place, level], thresholds[place, level] = split["float_feature_index"], split["border"]
        leaves[place, : len(tree["leaf_values"])] = tree["leaf_values"]
    return Trees(features, thresholds, leaves, float(found["scale_and_bias"][1][0]))
