"""The log again, for TensorBoard."""

from pathlib import Path
from typing import Any

from refppo.extras import require
from refppo.runs.curves import curve_points
from refppo.runs.log import Row


class Board:
    def __init__(self, folder: Path) -> None:
        self.folder, self.library = folder, require("torch.utils.tensorboard", "tensorboard")
        self.writer: Any = None

    def add(self, row: Row) -> None:
        if self.writer is None:
            # The purge hides what an earlier process wrote past the checkpoint that this one resumed from.
            self.writer = self.library.SummaryWriter(self.folder, purge_step=row["steps"])
        for name, value in curve_points(row).items():
            self.writer.add_scalar(name, value, row["steps"])

    def close(self) -> None:
        if self.writer:
            self.writer.close()
