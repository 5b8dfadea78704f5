"""Serves a runtime's skills to callers on a NATS server."""

from skillyard.remote.worker.service import Worker

__all__ = ["Worker"]
