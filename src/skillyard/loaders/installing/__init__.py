"""Installs skills from git repositories and folders, and pins them in skillyard.lock."""
