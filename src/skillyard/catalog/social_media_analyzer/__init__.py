"""Engagement, top posts, tags, timing and sentiment of social media posts."""
