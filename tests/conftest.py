"""Settings for the whole suite."""

from hypothesis import settings

# No deadline: the first example of a test may compile kernels.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")
