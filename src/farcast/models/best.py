"""`best`: an ensemble of `auto`, Chronos-2 and the networks."""

from dataclasses import dataclass, replace

from farcast.data.panel import Panel
from farcast.distribution.forecast import Forecast
from farcast.evaluation.residuals import Holdout
from farcast.models.auto.model import Auto
from farcast.models.base import FitContext, FittedModel, ModelConfig, registered
from farcast.models.chronos import Chronos2
from farcast.models.ensemble import Ensemble
from farcast.models.neural.configs import KAN, NHITS, TCN, AOSNet, Informer, Network

BEST_SECONDS = 60  # the time limit of `best`, if none is given


@registered
@dataclass(frozen=True)
class Best(Ensemble):
    """`auto`, Chronos-2 and the networks, under one time limit."""

    name = "best"
    members: tuple[ModelConfig, ...] = (Chronos2(), NHITS(), TCN(), KAN(), AOSNet(), Informer())

    def choose(self, panel: Panel, horizon: int) -> tuple[ModelConfig, ...]:
        trainable = panel.observed.sum() >= 2000
        extra = (one for one in self.members if trainable or not isinstance(one, Network))
        return (Auto(), *extra)

    def cross_validate(self, holdout: Holdout, ctx: FitContext) -> tuple[FittedModel, Forecast]:
        if not ctx.limited:
            ctx = replace(ctx, deadline=FitContext.within(BEST_SECONDS, ctx.seed).deadline)
        return super().cross_validate(holdout, ctx)
