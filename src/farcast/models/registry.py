"""From what a user gives as `model` to a config. A model's module registers it; importing that here is enough."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Any, get_args

import farcast.models.best
import farcast.models.boosted.model
import farcast.models.naive
import farcast.models.neural.configs
import farcast.models.neural.fitted
import farcast.models.smoothing.ets
import farcast.models.zero_shot.model  # noqa: F401
from farcast.errors import FarcastError
from farcast.models.base import MODELS, ModelConfig
from farcast.models.boosted.regressor import Regressor, ScikitLearn
from farcast.models.custom import Custom, Model
from farcast.models.ensemble import Ensemble

WORDS: dict[type, dict[str, Any]] = {bool: {"true": True, "false": False}, type(None): {"none": None}}
OneModel = str | ModelConfig | Model | Regressor
ModelChoice = OneModel | Sequence[OneModel]


def resolve(choice: ModelChoice) -> ModelConfig:
    if isinstance(choice, ModelConfig):
        return choice
    if isinstance(choice, type):
        raise FarcastError(f"The model is an instance, such as {choice.__name__}(), and not a class.")
    if isinstance(choice, Model):
        return Custom(choice)
    if isinstance(choice, Regressor):
        return ScikitLearn(choice)
    if isinstance(choice, list | tuple) and choice:
        return resolve(choice[0]) if len(choice) == 1 else Ensemble(tuple(map(resolve, choice)))
    name, _, settings = str(choice).partition(":")
    if not isinstance(choice, str) or (name := name.strip().lower().replace("_", "-")) not in MODELS:
        raise FarcastError(f"There is no model {choice!r}. The models are {', '.join(sorted(MODELS))}.")
    config = MODELS[name]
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
