"""The parts of sweep.py: what it calls, with what, and through which front."""
