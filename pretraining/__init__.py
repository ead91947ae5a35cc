"""Makes the weights of `zero-shot` from generated series. docs/zero-shot.md describes it."""
