"""Trends, seasons, change points and anomalies in a series."""
