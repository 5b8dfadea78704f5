"""The audit log: its format, its files, and what writes and reads them."""
