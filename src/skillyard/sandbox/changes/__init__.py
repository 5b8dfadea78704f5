"""The record of what calls change in a workspace, and the way back. See docs/reference/sandbox.md.

Whoever is about to change a file first tells a `Recorder`, which writes the earlier state to a `Journal`.
For a worker that is the broker, and for outputs and uploads it is the host. `ChangeHistory` lists, shows and
undoes the finished changes that a `Store` holds.
"""
