"""The public object: it ties a model, its intervals and the way its data was read together."""

import os
from typing import Any

from farcast import storage
from farcast.data.covariates import with_future
from farcast.data.cutoffs import cutoff_ticks, origins_at
from farcast.data.panel import Panel
from farcast.data.reading import read, read_like
from farcast.data.summary import summary
from farcast.data.tables import for_caller, forecast_table
from farcast.errors import FarcastError
from farcast.options import Levels, Options, check_levels
from farcast.runtime import tell
from farcast.selection.registry import ModelChoice, resolve
from farcast.trained import Trained
from farcast.trust.risk import RiskOptions


class Forecaster:
    """Fit once, forecast often.

    horizon: a number of steps, or a span such as "4 weeks".
    model: a name, a configured model such as `Ridge(lookback=512)`, or a list of either, which is an ensemble.
    reject: add `risk` and `reject` columns, and flag about this share of forecasts.
    max_error: instead, flag the fewest that leave the rest a mean sMAPE of at most this, with 90% confidence.
    rank, descriptors: the risk model ranks errors among "all" series or within each "series", and reads "native" or
        "tsfel" descriptors.
    floor: "auto" keeps a series that has never been negative at or above 0. Or a number, or None.
    time_limit: seconds after which the fit stops searching and uses the best so far.
    seed: for the models that draw random numbers.

    Nothing is printed. What the latest fit and forecast had to say is in `notes`, and goes to the `farcast` logger.
    """

    def __init__(
        self,
        horizon: int | str,
        model: ModelChoice = "auto",
        *,
        reject: float | None = None,
        max_error: float | None = None,
        rank: str = "all",
        descriptors: str = "native",
        floor: float | str | None = "auto",
        time_limit: float | None = None,
        seed: int = 0,
    ) -> None:
        self.options = Options(
            horizon, resolve(model), floor, time_limit, seed, reject, max_error, RiskOptions(rank, descriptors)
        )
        self.options.model.check_installed()
        self.notes: list[str] = []
        self._trained: Trained | None = None

    def __repr__(self) -> str:
        return f"<Forecaster: {self.options.model.name}, horizon {self.horizon}{', not fitted' * (not self._trained)}>"

    @property
    def trained(self) -> Trained:
        if self._trained is None:
            raise FarcastError("This Forecaster has not been fitted. Call fit first.")
        return self._trained

    @property
    def horizon(self) -> int | str:
        """In steps, once fitted."""
        return self._trained.fitted.horizon if self._trained else self.options.horizon

    def fit(self, data: Any, **reading: Any) -> "Forecaster":
        """`data` is a path, a frame or a Panel; `reading` takes the options of `farcast.read`."""
        panel = read(data, **reading)
        self.options.steps(panel)
        tell(summary(panel))
        self._trained = Trained.of(panel, self.options)
        self.notes = list(self._trained.notes)
        tell(self.notes)
        return self

    def read(self, data: Any, **reading: Any) -> Panel:
        """New data, read the way that the training data was."""
        return read_like(data, self.trained.recent, **reading)

    def predict(
        self, data: Any = None, *, future: Any = None, level: Levels = (80, 95), cutoffs: Any = None, **reading: Any
    ) -> Any:
        """Forecast from the end of `data`, or of the training data, with no refit.

        future: a path or frame with the time and the known covariates, and the id if they differ by series.
        level: the intervals' coverage, in percent.
        cutoffs: forecast from each of these times, seeing nothing after it.
        """
        trained, levels = self.trained, check_levels(level)
        panel, notes = trained.recent, []
        if data is not None:
            panel = self.read(data, **reading)
            tell(summary(panel))
            notes = trained.strangers(panel)
        origins = panel.latest
        if cutoffs is not None:
            ticks = cutoff_ticks(cutoffs, panel)
            if ticks[0] < trained.end:
                raise FarcastError(
                    f"The cutoff {panel.axis.label(ticks[0])} is before the model's training end, "
                    f"{panel.axis.label(trained.end)}, so it has seen what follows. For past origins, use backtest."
                )
            origins = origins_at(ticks, panel)
            if (late := panel.starts > ticks[0]).any():
                notes.append(f"no forecast before their first value for {panel.names(late)}")
        panel = with_future(panel, future, trained.fitted.horizon, origins)
        columns, caveats = trained.columns(panel, origins, levels)
        self.notes = [*trained.notes, *notes, *caveats]
        tell(notes + caveats)
        return for_caller(forecast_table(panel, origins, columns, cutoff=cutoffs is not None), panel)

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.save(self.trained, path)


def load(path: str | os.PathLike[str]) -> Forecaster:
    """Open a model that `Forecaster.save` or `farcast fit` wrote."""
    trained = storage.load(path)
    if not isinstance(trained, Trained):
        raise FarcastError(f"{path} holds a risk model, not a forecaster. Use it with `farcast triage --using`.")
    forecaster = Forecaster(1, trained.options.model)
    forecaster.options, forecaster._trained, forecaster.notes = trained.options, trained, list(trained.notes)
    return forecaster


def split_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for `Forecaster`, and those for `read`."""
    own = {name: value for name, value in options.items() if name in (Forecaster.__init__.__kwdefaults__ or {})}
    reading = {name: value for name, value in options.items() if name not in own}
    if unknown := reading.keys() - (read.__kwdefaults__ or {}).keys():
        raise FarcastError(f"There is no option {min(unknown)!r}. See `farcast.Forecaster` and `farcast.read`.")
    return own, reading


def prepared(forecaster: Forecaster, data: Any, future: Any, level: Levels, reading: dict[str, Any]) -> Panel:
    """The data, with everything checked that a forecast from its end could otherwise refuse after the fit."""
    check_levels(level)
    panel = read(data, **reading)
    return with_future(panel, future, forecaster.options.steps(panel), panel.latest)


def forecast(
    data: Any,
    horizon: int | str,
    model: ModelChoice = "auto",
    *,
    future: Any = None,
    level: Levels = (80, 95),
    **options: Any,
) -> Any:
    """Fit and forecast in one go. `options` are those of `Forecaster` and of `read`."""
    own, reading = split_options(options)
    forecaster = Forecaster(horizon, model, **own)
    return forecaster.fit(prepared(forecaster, data, future, level, reading)).predict(level=level)
