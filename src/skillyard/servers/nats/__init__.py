"""A runtime's skills, served to callers on a NATS server."""

from skillyard.servers.nats.worker import Worker

__all__ = ["Worker"]
