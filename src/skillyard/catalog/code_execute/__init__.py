"""Runs Python that the caller wrote."""
