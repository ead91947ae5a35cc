"""Which forecasts not to trust: features, the meta-model, rejection, the error bound and triage."""
