"""Splits, out-of-fold residuals, measures and backtests. To add a measure, see `scores.py`."""
