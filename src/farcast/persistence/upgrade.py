"""Files of formats 1 and 2, turned into format 3 before any object is built.

Those formats named Python classes and their fields. Each function here takes one class's fields, already upgraded,
and gives the component that now holds them, at version 1. A later change to a component goes in its own `upgrade`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from farcast.persistence import frozen
from farcast.persistence.components import Node, State

# Classes whose fields are a component's state as they are.
UNCHANGED = {
    "NHITS": "nhits", "KAN": "kan",
    "Best": "best", "Ensemble": "ensemble", "Ridge": "ridge", "Boosted": "boosted", "Theta": "theta",
    "ETS": "ets", "SeasonalNaive": "seasonal-naive", "Chronos2": "chronos-2", "Panel": "panel", "Style": "style",
    "TimeAxis": "time_axis", "Encoder": "encoder", "Trees": "trees", "Leaderboard": "ensemble.leaderboard",
    "Leads": "ridge.leads", "Setting": "ridge.setting", "Choice": "ridge.choice", "LinearMap": "ridge.linear_map",
    "Honesty": "risk.correlation", "RiskModel": "risk.model",
}  # fmt: skip
# The same, with the values that older files imply for the fields gained since.
GAINED: dict[str, tuple[str, State]] = {
    "Informer": ("informer", {"patch": 1}),
    "TCN": ("tcn", {"blend": False}),
    "AOSNet": ("aosnet", {"prior_rate": 1.0, "activation": False, "quantile_grid": False}),
    "Spec": (
        "spec",
        dict.fromkeys(("events", "blank_end", "by", "row_axis", "period_margins", "holidays_worked"))
        | {"inputs": (), "labels": ()},
    ),
    "RiskOptions": ("risk.options", {"reject": None, "max_error": None}),
}
# Classes whose fields the class around them deals out.
DISSOLVED = {"Preparation", "Effects", "Lags", "Inputs", "Layout", "Intervals", "Selector", "Baseline", "Distribution", "Validation"}  # fmt: skip


def upgraded(kind: str, fields: State) -> Node | State:
    if kind in UNCHANGED:
        return Node(UNCHANGED[kind], fields)
    if kind in GAINED:
        return Node(GAINED[kind][0], GAINED[kind][1] | fields)
    return fields if kind in DISSOLVED else REBUILT[kind](fields)


def _take(fields: State, names: str) -> State:
    return {name: fields[name] for name in names.split()}


def _table(keys: np.ndarray | None = None, **columns: Any) -> Node:
    present = {name: column for name, column in columns.items() if column is not None}
    return Node("series_table", {"keys": np.zeros(0, str) if keys is None else keys, "columns": present})


def _fitted(tag: str, old: State, series: Node | None = None, **state: Any) -> Node:
    return Node(f"{tag}.fitted", _take(old, "horizon context notes") | {"series": series or _table()} | state)


def _ridge(old: State) -> Node:
    preparation, lags, effects = old["preparation"], old["lags"], old["preparation"]["effects"]
    series = _table(
        lags["keys"], map=lags["map_of"], mean=lags["mean"], deviation=lags["deviation"],
        log_offset=preparation["offsets"], amplitudes=preparation["amplitudes"], slopes=effects and effects["slopes"],
    )  # fmt: skip
    steps = {
        "log": preparation["offsets"] is not None,
        "cycle": preparation["cycle"],
        "encoder": effects and effects["encoder"],
    }
    return _fitted(
        "ridge", old, series, preparation=Node("ridge.preparation", steps),
        lags=Node("ridge.lags", _take(lags, "maps choices edges own_share")), **_take(old, "leads shortest weighting"),
    )  # fmt: skip


def _boosted(old: State) -> Node:
    """`_pipeline` names the features, which depend on how the data was read."""
    layout = old["layout"]
    named = layout["keys"] if layout["identify"] else layout["keys"][:0]
    layout = Node("boosted.layout", _take(layout, "season long_season length cycles") | {"named_series": named})
    return _fitted(
        "boosted", old, base=old["base"], layout=layout, correction=old["trees"], linear_range=old["softness"]
    )


def _network(old: State) -> Node:
    inputs = old["inputs"]
    groups = {"channel_groups": inputs["teams"], "series_rows": len(inputs["keys"]) if len(inputs["teams"]) else 1}
    shared = Node("network.inputs", _take(inputs, "lookback horizon cycles known past static") | groups)
    series = _table(inputs["keys"], centre=inputs["centre"], scale=inputs["scale"])
    return _fitted("network", old, series, inputs=shared, **_take(old, "config weights seed loss"))


def _options(old: State) -> Node:
    risk = Node("risk.options", old["risk"].state | _take(old, "reject max_error"))
    bounds = Node("bounds", {"floor": old["floor"], "cap": None})
    return Node("options", _take(old, "horizon model clip_outliers time_limit seed") | {"bounds": bounds, "risk": risk})


def _pipeline(old: State) -> Node:
    intervals, baseline, selector, panel = old["intervals"], old["baseline"], old["selector"], old["recent"].state
    model, keys = old["fitted"], baseline["keys"]
    _name_features(model, panel["spec"].state)
    calibration = frozen.calibration(intervals, model, panel["values"])
    distributions = {
        f"{what} of {name}" if name else what: values
        for name, column in baseline["columns"].items()
        for what, values in (("deciles", column["edges"]), ("shares", column["below"]), ("usual_shift", column["usual"].swapaxes(0, 1)))
    }  # fmt: skip
    series = _table(
        keys, training_rows=baseline["columns"][""]["rows"], training_end=frozen.last_observed(panel),
        negative=np.isin(keys, old["negative"]), counts=np.zeros(len(keys), bool), mase=old["validation"]["by_series"].T,
        residuals=np.zeros((len(keys), 0, model.state["horizon"]), np.float32), past_errors=selector and selector["past"],
        scale_factor=intervals["factors"], multiples_row=intervals["own"],
        tilt=np.zeros(len(keys)), loadings=np.zeros((len(keys), 2, 0), np.float16),
        mean_shift=np.full(len(keys), calibration["mean_shift"]), usual_mae=baseline["mae"], blocks=baseline["blocks"],
        signal_mean=baseline["centre"].T, signal_deviation=baseline["deviation"].T, **distributions,
    )  # fmt: skip
    sampled = any(note.startswith("searched and calibrated on a sample") for note in old["notes"])
    drift = _take(baseline, "block persistence") | {"cross_correlation": baseline["together"]}
    drift |= {
        "series": max(len(keys), 1 + sampled),
        "variance": np.full(3, np.nan),
    }  # only a new fit needs the variance
    if selector:
        kept = _take(selector, "model quantiles threshold typical curve notes")
        selector = Node("risk.selector", kept | {"correlation": selector["honesty"]})
    return Node("pipeline", _take(old, "options read_as notes") | {
        "model": model, "selector": selector, "series": series, "history": old["recent"], "sampled": sampled,
        "calibration": Node("calibration", calibration | {"coverage": old["validation"]["coverage"], "applied": True}),
        "drift": Node("drift_reference", drift), "cutoffs": np.zeros(0, np.int64), "whole_counts": False,
        "end": int(series.state["columns"]["training_end"].max()),
        "mase_by_step": old["validation"]["by_step"], "drift_since": old["changed"], "totals": None, "total_weight": 0.0,
        "dependence": Node("dependence", frozen.dependence(model.state["horizon"])),
    })  # fmt: skip


def _name_features(model: Node, spec: State) -> None:
    if model.tag == "boosted.fitted":
        model.state["features"] = frozen.boosted_features(model.state["layout"].state, spec)
    for member in model.state.get("members", ()):
        _name_features(member, spec)


REBUILT: dict[str, Callable[[State], Node]] = {
    "Auto": lambda old: Node("auto", {}),
    "FittedNaive": lambda old: _fitted("naive", old),
    "FittedTheta": lambda old: _fitted("theta", old),
    "FittedETS": lambda old: _fitted("ets", old),
    "FittedChronos": lambda old: _fitted(
        "chronos",
        old,
        family="chronos-2",
        weights=old["weights"],
        revision=None,
        encode_covariates=False,
        from_launch=False,
    ),
    "FittedEnsemble": lambda old: _fitted("ensemble", old, **_take(old, "members names weights leaderboard")),
    "FittedRidge": _ridge,
    "FittedBoosted": _boosted,
    "FittedNetwork": _network,
    "Options": _options,
    "Trained": _pipeline,
    "Triage": lambda old: Node("triage", _take(old, "options model") | {"correlation": old["honesty"]}),
}
