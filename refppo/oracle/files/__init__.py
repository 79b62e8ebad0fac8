"""Checks arrays that were saved from a run."""
