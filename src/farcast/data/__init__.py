"""File or frame to `Panel` and back. Only this package knows about file formats and calendars."""
