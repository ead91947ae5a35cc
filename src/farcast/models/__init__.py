"""A `Panel` to a `Forecast`: each model, the ensemble, `auto` and the registry. Start with `naive.py`."""
