"""Checks arrays that were saved from a run, and answers to conformance vectors."""
