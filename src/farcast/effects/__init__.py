"""What covariates and the calendar do to a series: taken out before a model sees it, and put back into the forecast."""
