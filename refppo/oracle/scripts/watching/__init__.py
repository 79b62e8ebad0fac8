"""Runs a script in this process, and writes down what its environments, losses and optimisers do."""
