"""Find a planted bug in a copy of refppo."""
