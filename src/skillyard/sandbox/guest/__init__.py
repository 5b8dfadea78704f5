"""The code that runs inside a worker, beside a skill. The host trusts nothing that it sends."""
