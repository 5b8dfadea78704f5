"""What callers and workers share: the connection, the messages, and the way that values and files travel."""
