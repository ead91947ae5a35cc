"""Triage: score histories for risk before any forecast is made, here or on another data set."""

import os
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.summary import summary
from farcast.errors import FarcastError
from farcast.evaluation.residuals import Residuals
from farcast.io.destinations import check_not_table
from farcast.io.reading import ReadOptions, Source, read
from farcast.io.tables import Table, for_caller, times
from farcast.models.base import FitContext
from farcast.models.registry import ModelChoice
from farcast.options import Options
from farcast.persistence import archive
from farcast.persistence.components import saved_as
from farcast.risk.error_model import ErrorModel
from farcast.risk.examples import Examples
from farcast.risk.fitting import HoldoutCorrelation, RiskModel, fit_and_test, unfitted_model
from farcast.risk.lag_model import LagModel
from farcast.risk.metrics import as_rank, score_quantiles
from farcast.risk.options import check_share
from farcast.runtime import tell

EARLIER = np.linspace(0.3, 0.95, 8)  # shares of a history: the origins that say what is usual for it
LEAST_WINDOWS = 30  # past forecasts, to fit a risk model on


def _examples(data: Source, options: Options, reading: ReadOptions) -> tuple[Panel, Examples]:
    panel = read(data, **reading)
    tell(summary(panel))
    brief = not (options.risk.reads_lags_only or options.model.pretrained)
    holdout = options.model.holdout(options.training_rows(panel), options.steps(panel), brief)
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
    """A risk model that reads histories alone, and so can move between data sets. Make one with `pretrained`, `fit` or `load`.

    Attributes:
        options: the horizon and the forecasting model whose errors it was fitted on.
        model: what scores a history. None if it is the pretrained one.
        correlation: the score's rank correlation with the error, on held-out windows. None without a fit.

    Example:
        >>> farcast.Triage.fit("sales.csv", horizon=6).score("other.csv", reject=0.2)
    """

    options: Options
    model: RiskModel | None
    correlation: HoldoutCorrelation | None

    @staticmethod
    def pretrained(horizon: int | str) -> "Triage":
        """A risk model that needs no fit: it reads the pretrained network's forecast of each history.

        Args:
            horizon: as for `Forecaster`.

        Returns:
            A Triage.

        Example:
            >>> farcast.Triage.pretrained(6).score("sales.csv")
        """
        return Triage(Options.of(horizon, "auto"), None, None)

    @staticmethod
    def fit(
        data: Source,
        horizon: int | str,
        model: ModelChoice = "auto",
        *,
        rank: str = "all",
        descriptors: str = "forecast",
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
        start, ctx = unfitted_model(panel, examples.horizon, options.risk), FitContext(seed)
        tested = fit_and_test(start, panel, examples, ctx, histories_alone=True)
        if isinstance(start, ErrorModel):  # its few weights would gain little from the held-out windows
            return Triage(options, tested.model, tested.correlation)
        whole = start.fitted(panel, examples, np.ones(len(tested.held), bool), ctx, histories_alone=True)[0]
        return Triage(options, whole, tested.correlation)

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
        ctx = FitContext(self.options.seed)
        tested = fit_and_test(self._model_for(panel), panel, examples, ctx, 1 - share, histories_alone=True)
        return Triage(self.options, tested.model, tested.correlation)

    def _model_for(self, panel: Panel) -> RiskModel:
        if isinstance(self.model, LagModel):
            return self.model
        model = ErrorModel.unfitted(panel, self.options.steps(panel), self.options.risk)  # for this data's seasons
        return replace(model, weights=self.model.weights) if self.model else model

    def _scores(self, panel: Panel, origins: Origins) -> np.ndarray:
        model = self._model_for(panel)
        scores = model(model.features(panel, origins))
        if isinstance(model, ErrorModel) and model.options.rank == "series":  # less the series' usual score
            earlier = (Origins(origins.series, np.ceil(share * origins.position).astype(np.int64)) for share in EARLIER)
            scores -= np.mean([model(model.features(panel, some)) for some in earlier], axis=0)
        return scores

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
        scores = among = self._scores(panel, panel.latest)
        if recent.max() > 1:  # a few series are ranked among their own recent histories
            among = self._scores(
                panel, Origins.sample(np.arange(len(panel)), panel.ends - recent + 1, recent, recent.sum())
            )
        risk = as_rank(scores, score_quantiles(among))
        useful = self.correlation is None or self.correlation.useful
        if self.correlation:
            note = f"on the data that it was last fitted on, {self.correlation}"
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
