"""A run on disk: its settings, log and checkpoint, and the agent that comes out of it."""
