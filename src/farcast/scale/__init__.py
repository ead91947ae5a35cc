"""Fits and forecasts over shards, so that neither the data nor the model need fit in one process."""
