"""Triage: score histories for risk before any forecast is made, here or on another data set."""

import os
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.summary import summary
from farcast.errors import FarcastError
from farcast.evaluation.residuals import Holdout, Residuals
from farcast.io.destinations import check_not_table
from farcast.io.reading import ReadOptions, Source, read
from farcast.io.tables import Table, for_caller, times
from farcast.models.base import FitContext
from farcast.models.registry import ModelChoice
from farcast.options import Options
from farcast.persistence import archive
from farcast.persistence.components import saved_as
from farcast.risk.model import Examples, RiskModel, as_rank, check_share, score_quantiles
from farcast.risk.rejection import HELD_OUT, HoldoutCorrelation
from farcast.runtime import tell

LEAST_WINDOWS = 30  # past forecasts, to fit a risk model on


def _examples(data: Source, options: Options, reading: ReadOptions) -> tuple[Panel, Examples]:
    panel = read(data, **reading)
    tell(summary(panel))
    holdout = Holdout.of(options.training_rows(panel), options.steps(panel))
    forecast = options.model.cross_validate(holdout, FitContext.within(options.time_limit, options.seed))[1]
    examples = Examples.of(Residuals.of(holdout, forecast))
    if (number := len(examples.rows)) < LEAST_WINDOWS:
        raise FarcastError(
            f"The data gives {number} past forecasts, and risk needs {LEAST_WINDOWS}. Give more series or history."
        )
    return holdout.panel, examples


@saved_as("triage", "options model correlation")
@dataclass(frozen=True, eq=False)
class Triage:
    """A risk model that reads histories alone, and so can move between data sets. Make one with `fit` or `load`.

    Attributes:
        options: the horizon and the forecasting model whose errors it was fitted on.
        model: the boosted trees that score a history.
        correlation: the score's rank correlation with the error, on held-out windows.

    Example:
        >>> farcast.Triage.fit("sales.csv", horizon=6).score("other.csv", reject=0.2)
    """

    options: Options
    model: RiskModel
    correlation: HoldoutCorrelation

    @staticmethod
    def fit(
        data: Source,
        horizon: int | str,
        model: ModelChoice = "auto",
        *,
        rank: str = "all",
        descriptors: str = "native",
        time_limit: float | None = None,
        seed: int = 0,
        **reading: Unpack[ReadOptions],
    ) -> "Triage":
        """Cross-validate a forecasting model, and fit a risk model to which histories it forecasts badly.

        Args:
            data: a path, a pandas or polars frame, or a Panel.
            horizon, model, rank, descriptors, time_limit, seed: as for `Forecaster`.
            reading: the options of `farcast.read`.

        Returns:
            A fitted Triage.

        Example:
            >>> triage = farcast.Triage.fit("sales.csv", horizon=6, model="theta")
        """
        options = Options.of(horizon, model, rank=rank, descriptors=descriptors, time_limit=time_limit, seed=seed)
        panel, examples = _examples(data, options, reading)
        empty = RiskModel.empty(panel, examples.horizon, options.risk, with_past=False)
        later = examples.later(panel, HELD_OUT)
        correlation = _holdout_correlation(
            empty.with_more_trees(panel, examples[~later], FitContext(seed)), panel, examples[later]
        )
        return Triage(options, empty.with_more_trees(panel, examples, FitContext(seed)), correlation)

    def adapt(self, data: Source, share: float = 0.3, **reading: Unpack[ReadOptions]) -> "Triage":
        """Fine-tune on another data set.

        Args:
            data, reading: as for `fit`.
            share: the earliest share of this data's cross-validation windows to fit on. The rest test the result.

        Returns:
            A new Triage. This one is unchanged.

        Example:
            >>> triage.adapt("other.csv", share=0.3).score("other.csv")
        """
        check_share(share, "The share to adapt on")
        panel, examples = _examples(data, self.options, reading)
        later = examples.later(panel, 1 - share)
        model = self.model.with_more_trees(panel, examples[~later], FitContext(self.options.seed), trees=80)
        return replace(self, model=model, correlation=_holdout_correlation(model, panel, examples[later]))

    def score(self, data: Source, reject: float = 0.2, **reading: Unpack[ReadOptions]) -> Table:
        """Rank each series' latest history by risk, and flag the riskiest.

        Args:
            data, reading: as for `fit`.
            reject: the share to flag. Nothing is flagged if the score was no better than chance on held-out windows.

        Returns:
            A row for each series: its last time as `cutoff`, `risk` as a rank among this data's recent histories, and
                `reject`.

        Example:
            >>> triage.score("other.csv", reject=0.1)
        """
        check_share(reject, "The share to reject")
        panel = read(data, **reading)
        recent = np.minimum(panel.ends, max(200 // len(panel), 1))
        among = Origins.sample(np.arange(len(panel)), panel.ends - recent + 1, recent, 5000)
        risk = as_rank(self.model.score(panel, panel.latest), score_quantiles(self.model.score(panel, among)))
        useful, note = self.correlation.useful, f"on the data that it was last fitted on, {self.correlation}"
        tell([note if useful else f"{note}, so nothing is rejected"])
        cutoff = times(panel, panel.starts + panel.ends - 1)
        return for_caller(panel.ids.assign(cutoff=cutoff, risk=risk, reject=(risk > 1 - reject) & useful), panel)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `Triage.load` opens.

        Args:
            path: the file. Its suffix must not be a table's, such as .csv.

        Example:
            >>> triage.save("sales.risk")
        """
        archive.save(self, check_not_table(path))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Triage":
        """Open a saved risk model.

        Args:
            path: a file that `save` or `farcast triage --save` wrote.

        Returns:
            The Triage that was saved.

        Example:
            >>> farcast.Triage.load("sales.risk").score("other.csv")
        """
        found = archive.load(path)[0]
        if not isinstance(found, Triage):
            raise FarcastError(f"{path} holds a forecaster, not a risk model. Make one with `farcast triage --save`.")
        return found


def _holdout_correlation(model: RiskModel, panel: Panel, held: Examples) -> HoldoutCorrelation:
    return HoldoutCorrelation.of(
        model.score(panel, held.origins), held, len(panel) == 1 or model.options.rank == "series"
    )
