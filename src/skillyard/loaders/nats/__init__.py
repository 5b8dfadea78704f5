"""The packs of the workers on a NATS server, as skills of this runtime."""

from skillyard.loaders.nats.fleet import Fleet

__all__ = ["Fleet"]
