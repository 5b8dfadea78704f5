"""Backups as tar, zstd and age."""
