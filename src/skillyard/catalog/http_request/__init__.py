"""Send any HTTP request."""
