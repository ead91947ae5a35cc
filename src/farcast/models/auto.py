"""`auto` and `best`: ensembles whose members are chosen from the data's length, season, sparsity and covariates."""

from dataclasses import dataclass, replace

import numpy as np

from farcast.data.panel import Panel
from farcast.distribution.forecast import Forecast
from farcast.evaluation.residuals import Holdout
from farcast.models.base import FitContext, FittedModel, ModelConfig, registered
from farcast.models.boosted.model import Boosted
from farcast.models.chronos import Chronos2
from farcast.models.ensemble import Ensemble
from farcast.models.neural.configs import KAN, NHITS, TCN, AOSNet, Informer, Network
from farcast.models.ridge.model import Ridge
from farcast.models.smoothing.ets import ETS
from farcast.models.smoothing.theta import Theta

BEST_SECONDS = 60  # the time limit of `best`, if none is given


@registered
@dataclass(frozen=True)
class Auto(Ensemble):
    """The default. It needs no torch, and is deterministic unless a time limit cuts it short."""

    name = "auto"

    def choose(self, panel: Panel, horizon: int) -> tuple[ModelConfig, ...]:
        values, length = int(panel.counts.sum()), np.median(panel.ends)
        covariates = bool(panel.known_covariate_names or panel.spec.past or panel.spec.static)
        short = length < max(40 * panel.season, 400) or np.quantile(panel.ends, 0.1) < 4 * panel.season
        members: list[ModelConfig] = [Theta()] if short or panel.sparse or panel.season <= 12 else []
        if short:
            members.append(ETS())
        members.append(Ridge())
        if values >= (300 if covariates else 2000):
            members.append(Boosted())
        return tuple(members)


@registered
@dataclass(frozen=True)
class Best(Auto):
    """`auto`'s members, Chronos-2 and the networks, under one time limit."""

    name = "best"
    members: tuple[ModelConfig, ...] = (Chronos2(), NHITS(), TCN(), KAN(), AOSNet(), Informer())

    def choose(self, panel: Panel, horizon: int) -> tuple[ModelConfig, ...]:
        trainable = panel.observed.sum() >= 2000
        extra = (one for one in self.members if trainable or not isinstance(one, Network))
        return (*super().choose(panel, horizon), *extra)

    def cross_validate(self, holdout: Holdout, ctx: FitContext) -> tuple[FittedModel, Forecast]:
        if not ctx.limited:
            ctx = replace(ctx, deadline=FitContext.within(BEST_SECONDS, ctx.seed).deadline)
        return super().cross_validate(holdout, ctx)
