"""Skills on other machines, over NATS. The modules here are what callers and workers share."""
