"""PyYAML's safe loader, fitted to settings: their keys are text, and each is given once."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from refppo.errors import InputError

MOST_VALUES = 100_000  # with aliases, a few lines can stand for billions
TAG = "tag:yaml.org,2002:"
# PyYAML follows YAML 1.1. These unquoted forms are read as YAML 1.2 has them, which is what people mean.
FORMS = {
    r"[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+": f"{TAG}float",  # 3e-4 is no text
    r"[-+]?0[0-7_]+": "!decimal",  # 010 is not eight
    r"[-+]?\d[\d_]*[:-]\d.*": f"{TAG}str",  # 1:30 is not ninety, and a date is text
}


class SettingsLoader(yaml.SafeLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and implicit[0]:
            for form, tag in FORMS.items():
                if re.fullmatch(form, value):
                    return tag
        return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]

    def construct_document(self, node: yaml.Node) -> Any:
        for count, part in enumerate(_nodes(node)):
            if count == MOST_VALUES:
                raise InputError(f"stands for more than {MOST_VALUES} values; use fewer aliases")
            if isinstance(part, yaml.MappingNode):
                _make_text([key for key, _ in part.value])
        return super().construct_document(node)


SettingsLoader.add_constructor("!decimal", lambda _, node: int(node.value))


def _nodes(node: yaml.Node) -> Iterator[yaml.Node]:
    """With every alias written out."""
    yield node
    if isinstance(node, yaml.CollectionNode):
        for part in node.value:
            yield from _nodes(part[1] if isinstance(node, yaml.MappingNode) else part)


def _make_text(keys: list[yaml.Node]) -> None:
    """A variant may be called `off`. A key that a program wrote as something other than text is refused."""
    seen = set()
    for key in keys:
        line = key.start_mark.line + 1
        if key.tag == f"{TAG}bool" and key.value not in ("true", "false"):
            key.tag = f"{TAG}str"
        if key.tag not in (f"{TAG}str", f"{TAG}merge"):
            raise InputError(f"has a key on line {line} that is not text; quote it")
        if key.value in seen:
            raise InputError(f"has {key.value} again on line {line}; keep one")
        seen.add(key.value)
