"""A calculator that is exact wherever it can be."""
