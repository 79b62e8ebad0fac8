"""Bring the code that the guide quotes up to date: `python -m docs.quotes`. Then read the prose around it.

A quote is a `python` block that begins with the `def` of a function in plain.py.
"""

import ast
import re
from pathlib import Path
from textwrap import dedent

GUIDE = Path(__file__).parent / "guide.md"
PLAIN = Path(__file__).parents[1] / "refppo" / "plain.py"
QUOTE = re.compile(r"^```python\ndef (\w+)\(.*?\n```$", re.DOTALL | re.MULTILINE)


def functions() -> dict[str, str]:
    """The text of each function and method."""
    source = PLAIN.read_text(encoding="utf-8")
    lines, nodes = source.splitlines(), ast.walk(ast.parse(source))
    return {
        node.name: dedent("\n".join(lines[node.lineno - 1 : node.end_lineno]))
        for node in nodes
        if isinstance(node, ast.FunctionDef)
    }


def refresh(page: str) -> str:
    texts = functions()
    return QUOTE.sub(lambda quote: f"```python\n{texts[quote[1]]}\n```", page)


if __name__ == "__main__":
    GUIDE.write_text(refresh(GUIDE.read_text(encoding="utf-8")), encoding="utf-8")
