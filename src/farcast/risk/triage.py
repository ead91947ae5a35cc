"""Triage: score histories for risk before any forecast is made, here or on another data set."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.summary import summary
from farcast.errors import FarcastError
from farcast.evaluation.residuals import fit_with_errors
from farcast.io.destinations import check_not_table
from farcast.io.reading import read
from farcast.io.tables import for_caller, times
from farcast.models.base import FitContext
from farcast.models.registry import ModelChoice, resolve
from farcast.options import Options, check_share
from farcast.persistence import archive
from farcast.risk.model import Examples, RiskModel, RiskOptions, as_rank, reference
from farcast.risk.rejection import HELD_OUT, Honesty
from farcast.runtime import tell


def _examples(data: Any, options: Options, reading: dict[str, Any]) -> tuple[Panel, Examples]:
    panel = read(data, **reading)
    tell(summary(panel))
    panel = panel.until(panel.ends)
    table = fit_with_errors(
        options.model, panel, options.steps(panel), FitContext.within(options.time_limit, options.seed)
    )[1]
    examples = Examples.of(panel, table)
    if (number := len(examples.rows)) < 30:
        raise FarcastError(f"The data gives {number} past forecasts, and risk needs 30. Give more series or history.")
    return panel, examples


@dataclass(frozen=True, eq=False)
class Triage:
    """A risk model that reads histories alone, and so can move between data sets."""

    options: Options
    model: RiskModel
    honesty: Honesty

    @staticmethod
    def fit(
        data: Any,
        horizon: int | str,
        model: ModelChoice = "auto",
        *,
        rank: str = "all",
        descriptors: str = "native",
        time_limit: float | None = None,
        seed: int = 0,
        **reading: Any,
    ) -> "Triage":
        """Learn which histories `model` forecasts badly on this data."""
        options = Options(horizon, resolve(model), None, time_limit, seed, risk=RiskOptions(rank, descriptors))
        panel, examples = _examples(data, options, reading)
        blank = RiskModel.blank(panel, examples.horizon, options.risk, with_past=False)
        later = examples.later(panel, HELD_OUT)
        honesty = _tested(blank.taught(panel, examples[~later], FitContext(seed)), panel, examples[later])
        return Triage(options, blank.taught(panel, examples, FitContext(seed)), honesty)

    def adapt(self, data: Any, share: float = 0.3, **reading: Any) -> "Triage":
        """Fine-tuned on the earliest share of this data's past forecasts, and tested on the rest."""
        check_share(share, "The share to adapt on")
        panel, examples = _examples(data, self.options, reading)
        later = examples.later(panel, 1 - share)
        model = self.model.taught(panel, examples[~later], FitContext(self.options.seed), trees=80)
        return replace(self, model=model, honesty=_tested(model, panel, examples[later]))

    def score(self, data: Any, reject: float = 0.2, **reading: Any) -> Any:
        """A row for each series: its last time as `cutoff`, `risk` as a rank among this data's recent histories, and `reject`."""
        check_share(reject, "The share to reject")
        panel = read(data, **reading)
        recent = np.minimum(panel.ends, max(200 // len(panel), 1))
        among = Origins.sample(np.arange(len(panel)), panel.ends - recent + 1, recent, 5000)
        risk = as_rank(self.model.score(panel, panel.latest), reference(self.model.score(panel, among)))
        useful = self.honesty.useful
        tell([f"on the data that it last learnt from, {self.honesty}{'' if useful else ', so nothing is rejected'}"])
        cutoff = times(panel, panel.starts + panel.ends - 1)
        return for_caller(panel.ids.assign(cutoff=cutoff, risk=risk, reject=(risk > 1 - reject) & useful), panel)

    def save(self, path: str | os.PathLike[str]) -> None:
        archive.save(self, check_not_table(path))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Triage":
        found = archive.load(path)[0]
        if not isinstance(found, Triage):
            raise FarcastError(f"{path} holds a forecaster, not a risk model. Make one with `farcast triage --save`.")
        return found


def _tested(model: RiskModel, panel: Panel, held: Examples) -> Honesty:
    return Honesty.of(model.score(panel, held.origins), held, len(panel) == 1 or model.options.rank == "series")
