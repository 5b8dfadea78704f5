"""Calls that outlive their request, and results that outlive the server."""
