"""The mutation gate. `python -m mutation --help` says how to run it, and docs/mutation.md explains it."""
