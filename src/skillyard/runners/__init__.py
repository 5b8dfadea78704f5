"""Runs skills outside the host process."""
