"""The packs of the workers on a NATS server, as skills of this runtime."""
