"""Make requests to REST APIs, with authentication and rate limits."""
