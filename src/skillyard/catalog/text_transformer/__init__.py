"""Summaries, translation and formatting."""
