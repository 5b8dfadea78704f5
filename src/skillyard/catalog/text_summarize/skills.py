"""A pack to itself, so that the skill is listed under this name."""

from skillyard import skill
from skillyard.catalog.text_transformer.skills import summarize

text_summarize = skill(summarize, name="text_summarize")

__all__ = ["text_summarize"]
