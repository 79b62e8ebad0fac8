"""Compares the record of a script's run with the definition. NumPy only."""
