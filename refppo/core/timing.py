"""Where the time of an update goes."""

from collections import defaultdict
from time import perf_counter


class Stopwatch:
    def __init__(self) -> None:
        self.seconds, self.last = defaultdict[str, float](float), perf_counter()

    def lap(self, name: str) -> None:
        """Count the time since the last lap towards `name`."""
        start, self.last = self.last, perf_counter()
        self.seconds[name] += self.last - start
