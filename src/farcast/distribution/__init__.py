"""`Forecast`, its calibration, its bounds and its output columns."""
