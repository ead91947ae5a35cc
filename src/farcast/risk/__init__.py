"""Which forecasts not to trust: the risk models and what they read, rejection, the error bound and triage."""
