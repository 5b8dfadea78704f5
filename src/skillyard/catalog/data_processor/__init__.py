"""SQL and reshaping for tables."""
