"""What several built-in packs have in common. Each other folder of the catalogue is a pack."""
