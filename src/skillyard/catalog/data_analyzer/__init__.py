"""Summaries, statistics and hypothesis tests."""
