"""The networks, on one trainer. `configs` and `fitted` import without torch; the rest need it."""
