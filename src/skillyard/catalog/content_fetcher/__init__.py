"""Fetches pages, documents and files."""
