"""Models by name. To add one, write its class and list it here, and its fitted classes in `storage`."""

import importlib
from collections.abc import Sequence

from farcast.errors import FarcastError
from farcast.models.base import Model

MODELS = {
    "auto": "selection.auto:Auto",
    "ridge": "models.ridge.model:Ridge",
    "seasonal-naive": "models.naive:SeasonalNaive",
    "tcn": "models.neural.configs:TCN",
    "informer": "models.neural.configs:Informer",
    "aosnet": "models.neural.configs:AOSNet",
    "nhits": "models.neural.configs:NHITS",
    "kan": "models.neural.configs:KAN",
}
ModelChoice = str | Model | Sequence[str | Model]


def resolve(choice: ModelChoice) -> Model:
    if isinstance(choice, Model):
        return choice
    name = choice.strip().lower().replace("_", "-") if isinstance(choice, str) else None
    if name not in MODELS:
        raise FarcastError(f"There is no model {choice!r}. The models are {', '.join(MODELS)}.")
    module, _, kind = MODELS[name].partition(":")
    return getattr(importlib.import_module(f"farcast.{module}"), kind)()
