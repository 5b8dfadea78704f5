"""Tables, documents and the web, for the author of any pack. The built-in packs are written with them."""
