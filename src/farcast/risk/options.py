"""What was asked of the risk model."""

from dataclasses import dataclass
from numbers import Real

from farcast.errors import FarcastError
from farcast.persistence.components import saved_as


def check_share(share: float, name: str) -> None:
    if not (isinstance(share, Real) and 0 <= share < 1):
        raise FarcastError(f"{name} is from 0 to under 1, such as 0.2, not {share!r}.")


@saved_as("risk.options", "reject max_error rank descriptors")
@dataclass(frozen=True)
class RiskOptions:
    """`Forecaster` documents them."""

    reject: float | None = None
    max_error: float | None = None
    rank: str = "all"
    descriptors: str = "forecast"

    def __post_init__(self) -> None:
        if self.reject is not None:
            check_share(self.reject, "The share to reject")
        if self.max_error is not None and not (isinstance(self.max_error, Real) and 0 < self.max_error <= 200):
            raise FarcastError(f"The max error is an sMAPE above 0 and at most 200, not {self.max_error!r}.")
        if self.reject is not None and self.max_error is not None:
            raise FarcastError("Give --reject or --max-error, not both: each sets the threshold.")
        if self.rank not in ("all", "series") or self.descriptors not in ("forecast", "native", "tsfel"):
            raise FarcastError("The risk rank is all or series, and the descriptors are forecast, native or tsfel.")

    @property
    def rejects(self) -> bool:
        return self.reject is not None or self.max_error is not None

    @property
    def reads_lags_only(self) -> bool:
        return self.descriptors != "forecast"

    @property
    def needs_many_windows(self) -> bool:
        return self.max_error is not None or (self.rejects and self.reads_lags_only)
