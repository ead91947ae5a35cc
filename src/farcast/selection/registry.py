"""Models by name. To add one, write its class and list it here, and its fitted classes in `storage`."""

import importlib
from collections.abc import Sequence

from farcast.errors import FarcastError
from farcast.models.base import Model
from farcast.selection.ensemble import Ensemble

MODELS = {
    "auto": "selection.auto:Auto",
    "best": "selection.auto:Best",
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
ModelChoice = str | Model | Sequence[str | Model]


def resolve(choice: ModelChoice) -> Model:
    if isinstance(choice, Model):
        return choice
    if isinstance(choice, list | tuple) and choice:
        return resolve(choice[0]) if len(choice) == 1 else Ensemble(tuple(map(resolve, choice)))
    name = choice.strip().lower().replace("_", "-") if isinstance(choice, str) else None
    if name not in MODELS:
        raise FarcastError(f"There is no model {choice!r}. The models are {', '.join(MODELS)}.")
    module, _, kind = MODELS[name].partition(":")
    return getattr(importlib.import_module(f"farcast.{module}"), kind)()
