"""The default model."""

from dataclasses import dataclass

from farcast.models.ridge.model import Ridge


@dataclass(frozen=True)
class Auto(Ridge):
    """Ridge, which gives seasonal naive for the series that are too short for it, and says so."""

    name = "auto"
