"""Bring the code that the guide quotes up to date: `python -m docs.quotes`. Then read the diff.

A quote is a Python block whose first line is `# file.py: function`, for a file of refppo/core.
"""

import ast
import re
from difflib import SequenceMatcher
from itertools import combinations
from pathlib import Path
from textwrap import dedent

GUIDE = Path(__file__).parent / "guide.md"
CORE = Path(__file__).parents[1] / "refppo" / "core"
TOKEN = r"\w+|\S"
QUOTE = re.compile(r"^```python\n# (\w+\.py): ([\w.]+)\n(.*?)\n```$", re.DOTALL | re.MULTILINE)


def passages(file: str, name: str) -> list[str]:
    """Every run of lines in the body of a function or method."""
    source = (CORE / file).read_text(encoding="utf-8")
    node = ast.parse(source)
    for part in name.split("."):
        node = next((child for child in node.body if getattr(child, "name", None) == part), None)
        if node is None:
            raise LookupError(
                f"{GUIDE.name} quotes {name}, which is not in {file}; correct the block's first line"
            )
    lines = source.splitlines()[node.lineno : node.end_lineno]
    return [dedent("\n".join(lines[start:stop])) for start, stop in combinations(range(len(lines) + 1), 2)]


def refresh(page: str) -> str:
    """Each quote becomes the passage of its function that is most like it."""

    def nearest(match: re.Match[str]) -> str:
        file, name, quote = match.groups()
        choices = [passage for passage in passages(file, name) if passage == passage.strip()]
        if quote not in choices:
            words = re.findall(TOKEN, quote)
            quote = max(choices, key=lambda text: SequenceMatcher(a=words, b=re.findall(TOKEN, text)).ratio())
        return f"```python\n# {file}: {name}\n{quote}\n```"

    return QUOTE.sub(nearest, page)


if __name__ == "__main__":
    GUIDE.write_text(refresh(GUIDE.read_text(encoding="utf-8")), encoding="utf-8")
