"""The files that a student starts from. The skeleton is made from plain.py, so the two cannot drift."""

import ast
import inspect
import textwrap
from pathlib import Path

from exercises.assignment.stages import WRITTEN
from refppo import plain

CODE, TESTS = "plain.py", "test_plain.py"
FIRST_TEST = '''"""Your tests of discounted_returns, gae, clipped_loss and value_loss.

Score them with `make assignment ARGS=tests`. Work out each expected number on paper, as in this example.
"""

import torch
from plain import categorical_log_probs, clipped_loss, discounted_returns, gae, value_loss
from torch import tensor


def test_equal_logits_make_a_fair_coin():
    log_probs = categorical_log_probs(tensor([[3.0, 3.0]]), tensor([1]))
    torch.testing.assert_close(log_probs.exp(), tensor([0.5]))
'''


def functions(source: str) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)}


def skeleton(source: str) -> str:
    """`source`, in which each function of a stage keeps only its signature and docstring."""
    tasks = {
        name: f"Stage {number}, {stage.name}. {task}"
        for number, stage in enumerate(WRITTEN, 1)
        for name, task in stage.tasks.items()
    }
    lines, nodes = source.splitlines(), functions(source)
    for name in sorted(tasks, key=lambda name: nodes[name].lineno, reverse=True):  # so that none moves
        node = nodes[name]
        kept = node.body[0] if ast.get_docstring(node) else node.returns
        assert kept is not None, f"{name} has no annotation of its result"
        comment = textwrap.wrap(tasks[name], 110, initial_indent="    # ", subsequent_indent="    # ")
        lines[kept.end_lineno : node.end_lineno] = [*comment, "    raise NotImplementedError"]
    return "\n".join(lines) + "\n"


def hand_out(folder: Path) -> list[Path]:
    """Write whichever of the two files is missing, and return the new ones."""
    folder.mkdir(parents=True, exist_ok=True)
    texts = {folder / CODE: skeleton(inspect.getsource(plain)), folder / TESTS: FIRST_TEST}
    missing = [path for path in texts if not path.exists()]
    for path in missing:
        with path.open("x", encoding="utf-8") as file:
            file.write(texts[path])
    return missing
