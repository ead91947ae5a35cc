"""The networks, on one trainer. `configs`, `hyperparameters`, `inputs` and `fitted` import without torch; the rest need it."""
