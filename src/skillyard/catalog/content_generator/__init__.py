"""Text from templates, and from prompts."""
