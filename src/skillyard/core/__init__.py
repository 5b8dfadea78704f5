"""The catalogue of skills, and the one path that every call takes."""
