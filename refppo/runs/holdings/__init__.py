"""What environments, wrappers and signals hold: save it, put it back, and find what did not come back."""
