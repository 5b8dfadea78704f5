"""`text-transformer.translate` under its short name."""
