"""Limits well above real use, so that a typo gives an error at once and does not exhaust the machine."""

from contextvars import ContextVar

MAX_HORIZON = 100_000
MAX_VALUE = 1e100  # so that squares, and sums of them, stay finite
MAX_COLUMNS = 100_000
MAX_SPARSITY = 100  # grid steps for each row of data, once the grid passes SMALL_GRID
SMALL_GRID = 5_000_000
MAX_FORECAST_ROWS = 500_000_000
# Steps in all series together, gaps included. The server lowers it for each request.
max_grid = ContextVar("max_grid", default=1_000_000_000)
