"""Sentiment, keywords, entities, language and readability."""
