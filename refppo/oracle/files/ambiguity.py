"""A file that is read in the wrong way looks just like a wrong result. This detects when it may be either."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from typing import Any, TypeAlias

from refppo.oracle.errors import InputError
from refppo.oracle.files.arrays import Reading
from refppo.oracle.files.fitting import as_flags
from refppo.oracle.files.rollouts import fits_definition
from refppo.oracle.files.updates import check_updates
from refppo.oracle.formula import Case
from refppo.oracle.formulas.advantages import FLAGS
from refppo.oracle.report import Report

Tidier: TypeAlias = Callable[[Reading], tuple[Case, list[str]]]
AS_READ = {"layout": "time-major", "num_envs": 1, "dones_mark": "ends"}
LOOKALIKES = {"unexplained", "done-off-by-one"}
NO_FLAGS = "The rollout is wrong unless episodes end in it, and the file has no flags: add dones."
FEWEST_STEPS = 4  # with fewer, so many lack a next value that anything would fit
MOST_ENVIRONMENTS = 8192


def other_reading(report: Report, tidied: Tidier, reading: Reading) -> Report:
    """The report, made inconclusive if the rollout is right under an option that the user did not set."""
    found = [finding.name for finding in report.findings if finding.name in LOOKALIKES]
    arrays, _ = tidied(reading)
    if not found or fits_definition(arrays):
        return report
    steps, environments = arrays["rewards"].shape
    for changes in _open_changes(reading, steps):
        with suppress(InputError):
            if fits_definition(tidied(reading._replace(**changes))[0]):
                as_read = as_flags({name: AS_READ[name] for name in changes})
                doubt = (
                    f"The rollout is right with {as_flags(changes)}, and wrong ({found[0]}) with {as_read}."
                )
                return _doubted(report, arrays, f"{doubt} Pass whichever is true.")
    if not arrays.keys() & FLAGS:
        return _doubted(report, arrays, NO_FLAGS)
    note = (
        f"The rollout was read as [T, N] = [{steps}, {environments}]. If that is wrong, see --layout and "
        "--num-envs, or number several rollouts in a column named rollout."
    )
    return report + Report(notes=[note] if "unexplained" in found else [])


def _doubted(report: Report, arrays: Case, doubt: str) -> Report:
    """Keep only the findings about the update, which do not depend on how the rollout is read."""
    return Report(check_updates(arrays).findings, report.checked, inconclusive=[doubt])


def _open_changes(reading: Reading, flat_size: int) -> Iterator[Case]:
    counts = range(2, min(flat_size // FEWEST_STEPS, MOST_ENVIRONMENTS) + 1)
    options: dict[str, list[Any]] = {
        "num_envs": [count for count in counts if not flat_size % count],
        "layout": ["batch-major"],
        "dones_mark": ["starts"],
    }
    choices = [
        [{}, *({name: each} for each in options[name])] for name in options if not getattr(reading, name)
    ]
    for chosen in product(*choices):
        yield {name: value for choice in chosen for name, value in choice.items()}
