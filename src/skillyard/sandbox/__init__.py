"""Turns grants into kernel rules, and holds the code that runs on the far side of them."""
