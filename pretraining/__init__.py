"""Makes the weights of `zero-shot` from generated series. See README.md here."""
