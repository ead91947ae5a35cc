"""The time axis: its spellings, its grid and its calendar."""
