import os

from hypothesis import settings

# The networks are tiny, so more threads only add noise. This must be set before torch loads.
os.environ["OMP_NUM_THREADS"] = "1"

# The same examples on every run, and no deadline for a busy machine to miss.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
