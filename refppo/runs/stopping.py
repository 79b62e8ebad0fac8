"""When a run has gone far enough. All but the clock is worked out from the log, so it survives a resume."""

import math
from collections import deque
from statistics import fmean
from time import monotonic

from refppo.runs.log import Row
from refppo.runs.settings import Settings


class Stopper:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.started = settings, monotonic()
        self.returns: deque[float] = deque(maxlen=settings.window)
        self.record, self.record_step = -math.inf, math.inf

    def observe(self, row: Row) -> None:
        self.returns.extend(episode["total_reward"] for episode in row["episodes"])
        if self.full_mean() > self.record:
            self.record, self.record_step = self.full_mean(), row["steps"]

    def full_mean(self) -> float:
        """A few lucky episodes prove nothing, so a window counts only once it is full."""
        return fmean(self.returns) if len(self.returns) == self.settings.window else -math.inf

    def reason(self, steps: int) -> str | None:
        """The name of the setting that ends the run, if one does. A run always takes a first update."""
        if not steps:
            return None
        settings = self.settings
        measures = {
            "target_return": self.full_mean(),
            "total_steps": steps,
            "patience": steps - self.record_step,
            "max_seconds": monotonic() - self.started,
        }
        for name, measure in measures.items():
            if (limit := getattr(settings, name)) is not None and measure >= limit:
                return name
        return None
