"""The fronts that other programs reach: HTTP and a mounted folder."""
