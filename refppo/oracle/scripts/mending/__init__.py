"""Searches for the patch of a script, inside the process that runs it."""
