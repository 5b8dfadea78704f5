"""A pack to itself, so that the skill is listed under this name."""

from skillyard import skill
from skillyard.catalog.text_transformer.skills import translate

text_translate = skill(translate, name="text_translate")

__all__ = ["text_translate"]
