"""Lets git work inside the sandbox, while nothing there can make git run a program outside it."""
