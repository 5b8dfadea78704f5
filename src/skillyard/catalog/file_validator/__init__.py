"""Check that a file is what it claims to be."""
