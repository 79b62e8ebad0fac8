"""The state of environments, wrappers and signals: save it, restore it, and find what was not restored."""
