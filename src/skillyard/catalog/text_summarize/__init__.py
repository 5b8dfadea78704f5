"""`text-transformer.summarize` under its short name."""
