"""Search in a folder of documents."""
