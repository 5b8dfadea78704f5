def forecast() -> str:
    """Tell the weather."""
    return "rain"
