"""Rolling origins, metrics, and the error table."""
