"""What is recorded of calls: the recent ones, the audit log, traces and metrics."""
