"""What the language packs share. Its modules need the `language` extra, so import them inside a skill."""
