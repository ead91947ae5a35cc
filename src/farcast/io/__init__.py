"""A file or a frame to a `Panel`, and tables back. `sources.py` reads each format, and `writing.py` writes it."""
