"""Reads files that are text already."""


def decode(content: bytes, name: str = "The file") -> str:
    """Give the text with Unix line ends."""
    from skillyard.toolkit import decoding

    return decoding.decode(content, name).text.replace("\r\n", "\n").replace("\r", "\n")
