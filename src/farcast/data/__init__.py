"""`Panel`, the time axis, gaps and calendars. Nothing here knows a file format."""
