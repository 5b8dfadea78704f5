"""Text from documents."""
