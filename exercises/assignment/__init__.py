"""The assignment: the student writes the functions of plain.py, and then tests for them."""
