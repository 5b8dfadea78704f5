"""Shell sessions: long-lived workers that each run one bash."""
