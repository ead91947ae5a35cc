"""`auto`, the default: effects, a mix of base forecasts, trees on what it misses, and recalibration."""
