"""Where the time of an update goes."""

from time import perf_counter


class Stopwatch:
    def __init__(self) -> None:
        self.seconds, self.last = dict[str, float](), perf_counter()

    def lap(self, name: str) -> None:
        """Count the time since the last lap towards `name`."""
        start, self.last = self.last, perf_counter()
        self.seconds[name] = self.seconds.get(name, 0) + self.last - start
