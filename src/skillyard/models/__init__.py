"""The language models of built-in packs: where they are kept, and how they get there."""
