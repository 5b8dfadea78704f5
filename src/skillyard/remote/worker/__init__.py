"""A runtime's skills, served to callers on a NATS server."""
