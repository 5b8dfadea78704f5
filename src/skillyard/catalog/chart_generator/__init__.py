"""Charts from data and table files."""
