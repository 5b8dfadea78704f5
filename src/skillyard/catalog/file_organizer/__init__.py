"""Sorts a folder's files into subfolders, and back."""
