"""Skills as the tools of model APIs. What an export leaves out, the executor still enforces."""
