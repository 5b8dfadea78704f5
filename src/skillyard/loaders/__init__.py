"""From a folder on disk to a pack and its skills."""
