"""Models by name. To add one, write its class and list it here, and its fitted classes in `storage`."""

import importlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Any, get_args

from farcast.errors import FarcastError
from farcast.models.base import Model
from farcast.models.ensemble import Ensemble

MODELS = {
    "auto": "models.auto:Auto",
    "best": "models.auto:Best",
    "ridge": "models.ridge.model:Ridge",
    "seasonal-naive": "models.naive:SeasonalNaive",
    "theta": "models.smoothing.theta:Theta",
    "ets": "models.smoothing.ets:ETS",
    "boosted": "models.boosted.model:Boosted",
    "chronos-2": "models.chronos:Chronos2",
    "tcn": "models.neural.configs:TCN",
    "informer": "models.neural.configs:Informer",
    "aosnet": "models.neural.configs:AOSNet",
    "nhits": "models.neural.configs:NHITS",
    "kan": "models.neural.configs:KAN",
}
WORDS: dict[type, dict[str, Any]] = {bool: {"true": True, "false": False}, type(None): {"none": None}}
ModelChoice = str | Model | Sequence[str | Model]


def resolve(choice: ModelChoice) -> Model:
    if isinstance(choice, Model):
        return choice
    if isinstance(choice, list | tuple) and choice:
        return resolve(choice[0]) if len(choice) == 1 else Ensemble(tuple(map(resolve, choice)))
    name, _, settings = str(choice).partition(":")
    if not isinstance(choice, str) or (name := name.strip().lower().replace("_", "-")) not in MODELS:
        raise FarcastError(f"There is no model {choice!r}. The models are {', '.join(MODELS)}.")
    module, _, kind = MODELS[name].partition(":")
    config = getattr(importlib.import_module(f"farcast.{module}"), kind)
    return config(**dict(_setting(name, config, text) for text in settings.split(",") if text.strip()))


def _setting(model: str, config: Any, text: str) -> tuple[str, Any]:
    """One `name=value` of a choice such as "tcn:lookback=96,loss=mae"."""
    name, _, value = (part.strip() for part in text.partition("="))
    kinds = {item.name: get_args(item.type) or (item.type,) for item in fields(config) if item.name != "members"}
    if (name := name.replace("-", "_")) not in kinds:
        raise FarcastError(f"{model} has no setting {name!r}. It has {', '.join(kinds) or 'none'}.")
    for kind in kinds[name][::-1]:  # None comes last in a type, and is tried first
        with suppress(KeyError, ValueError):
            return name, WORDS[kind][value.lower()] if kind in WORDS else kind(value)
    raise FarcastError(f"{model}'s {name} takes a value of type {kinds[name][0].__name__}, not {value!r}.")
