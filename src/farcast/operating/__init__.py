"""Work that fits models as time passes."""

from farcast.operating.retraining import Retraining, retrain, review
from farcast.operating.scanning import anomalies

__all__ = ["Retraining", "anomalies", "retrain", "review"]
