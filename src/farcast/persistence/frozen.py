"""Arithmetic that only files of formats 1 and 2 need. It must never change, so it shares no code with the package."""

import numpy as np
from scipy.special import ndtri

from farcast.distribution.dependence import Dependence
from farcast.persistence.components import Node, State

LEVELS = np.array([0, 20, 40, 50, 60, 70, 75, 80, 85, 90, 95, 98, 99, 99.5, 99.9]) / 100
SCALE_FEATURES = ("recent volatility", "time of season", "forecast level", "model dispersion")


def last_observed(panel: State) -> np.ndarray:
    """Each series' last tick with a value. The stored history always ended where training did."""
    rows, offsets = np.flatnonzero(np.r_[True, panel["observed"]]), panel["offsets"]
    ends = np.maximum(rows[np.searchsorted(rows, offsets[1:], "right") - 1] - offsets[:-1], 1)
    return np.asarray(panel["starts"] + ends - 1)


def calibration(intervals: State, model: Node, history: np.ndarray) -> State:
    """The same intervals. They took only a width from the model, and none from an ensemble or a network with no
    `uncertainty`."""
    powers = dict(zip(SCALE_FEATURES, intervals["exponents"].tolist(), strict=True))
    widths = intervals["widths"]
    if model.tag == "ensemble.fitted" or (
        model.tag == "network.fitted" and not model.state["config"].state["uncertainty"]
    ):
        del powers["model dispersion"]
    sizes = widths[:, np.searchsorted(LEVELS, 0.8)].mean(axis=0)
    sizes = np.where(sizes > 0, sizes, 1)
    widths = widths / sizes
    # No mean was kept. The mean of the quantiles stands in, except for sparse demand, whose forecast is its mean.
    below, above = np.maximum.accumulate(widths, axis=1).mean(axis=2)
    levels = (np.arange(1000) + 0.5) / 1000
    shift = np.interp(ndtri(0.5 + levels / 2), ndtri(0.5 + LEVELS / 2), above - below).mean() / 2
    return {
        "powers": powers, "step_sizes": sizes, "shape_weight": 0.0, "median": np.zeros(len(sizes)), "widths": widths,
        "multiples": intervals["shapes"], "by_risk": intervals["by_risk"],
        "mean_shift": 0.0 if np.mean(history == 0) > 0.3 else float(shift),
    }  # fmt: skip


def boosted_features(layout: State, spec: State) -> tuple[str, ...]:
    """The names of the features, in the order in which the trees numbered them."""
    season, has_long = layout["season"], layout["long_season"] > layout["season"]
    names = [
        "step", "ridge", "ridge less last value", "ridge mean", "ridge change", "last value", "last change",
        "mean of last 3", "change in season mean", "mean", "mean of 2 seasons", "min", "max", "share at min",
        "volatility", "history length", "same phase, 1 back", "same phase, mean of 3", "seasonal index",
    ]  # fmt: skip
    if season > 1:
        names += ["same phase, 2 back", "seasonal change", "seasonal change of last 3"]
        names += [f"same phase, {what}" for what in ("deviation", "median", "upper quartile")]
    if has_long:
        names += [f"long season, {what}" for what in ("1 back less ridge", "1 back", "median", "max", "change")]
    names += layout["cycles"]
    if len(layout["named_series"]):
        names.append("series")
    names += [f"static {name}" for name in spec["static"]]
    numeric = ["seasonal change", "less same phase", "less last value", "less recent mean", "2 steps before"]
    if season >= 12:
        numeric.append("season before")
    if has_long:
        numeric.append("long seasonal change")
    known = {f"known {name}": name for name in spec["known"]} | ({"holidays": "holidays"} if spec["holidays"] else {})
    for label, name in known.items():
        names += [
            f"{label}: {what}" for what in ("value", "1 season back", *(() if name in spec["levels"] else numeric))
        ]
    for name in spec["past"]:
        names += [f"past {name}: {what}" for what in ("last value", "last change", "recent less mean", "1 season back")]
    return tuple(names)


def dependence(horizon: int) -> State:
    """Those files kept no residuals, so their paths have the dependence that suits no evidence."""
    return dict(vars(Dependence.prior(horizon)))
