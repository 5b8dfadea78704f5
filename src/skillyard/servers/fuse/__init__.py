"""Skills as a mounted folder."""
