"""How far to trust a forecast. Everything here reads the error table, and so works with any model."""
