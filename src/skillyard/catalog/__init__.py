"""The built-in skills. Each pack uses only the public API, as a user's would."""
