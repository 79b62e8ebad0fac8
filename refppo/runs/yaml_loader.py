"""PyYAML's safe loader, fitted to settings: their keys are text, and each is given once."""

import re
from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

import yaml

from refppo.errors import InputError

MOST_VALUES = 100_000  # with aliases, a few lines can stand for billions
TAG = "tag:yaml.org,2002:"
# PyYAML follows YAML 1.1. These unquoted forms are read as YAML 1.2 has them, which is what people mean.
FORMS = {
    r"[-+]?(\d[\d_]*(\.\d*)?|\.\d+)[eE][-+]?\d+": f"{TAG}float",  # 3e-4 is no text
    r"[-+]?0[0-7_]+": "!decimal",  # 010 is not eight
    r"[-+]?\d[\d_]*[:-]\d.*": f"{TAG}str",  # 1:30 is not ninety, and a date is text
}
NOT_TEXT = r"true|false|null|-?(0|[1-9]\d*|\d+\.\d+(e[-+]\d+)?|\.inf|\.nan)"


class SettingsLoader(yaml.SafeLoader):
    forms: Mapping[str, str] = FORMS

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and implicit[0]:
            for form, tag in self.forms.items():
                if re.fullmatch(form, value):
                    return tag
        return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]

    def construct_document(self, node: yaml.Node) -> Any:
        for count, part in enumerate(_nodes(node)):
            if count == MOST_VALUES:
                raise InputError(f"expands to more than {MOST_VALUES} values; use fewer aliases")
            if isinstance(part, yaml.MappingNode):
                part.value = _with_text_keys(part.value)
        return super().construct_document(node)


def _decimal(_: SettingsLoader, node: yaml.Node) -> int:
    return int(node.value.replace("_", ""))


def _tuple(loader: SettingsLoader, node: yaml.SequenceNode) -> list[Any]:
    """yaml.dump gives a tag of Python's to a tuple, such as hidden_sizes."""
    return loader.construct_sequence(node)


def _ordered(loader: SettingsLoader, node: yaml.SequenceNode) -> Any:
    """An OrderedDict, as which RL Zoo saves the settings of a trained agent."""
    [pairs] = node.value
    items = _with_text_keys([tuple(pair.value) for pair in pairs.value])
    return {key.value: loader.construct_object(value) for key, value in items}


SettingsLoader.add_constructor(f"{TAG}python/object/apply:collections.OrderedDict", _ordered)
SettingsLoader.add_constructor("!decimal", _decimal)
SettingsLoader.add_constructor(f"{TAG}python/tuple", _tuple)


def _nodes(node: yaml.Node) -> Iterator[yaml.Node]:
    """With every alias written out."""
    yield node
    if isinstance(node, yaml.CollectionNode):
        for part in node.value:
            yield from _nodes(part[1] if isinstance(node, yaml.MappingNode) else part)


def _with_text_keys(pairs: list[tuple[yaml.Node, yaml.Node]]) -> list[tuple[yaml.Node, yaml.Node]]:
    """A variant may be called `off` or `3e-4`. A key that a program wrote as something else is refused."""
    texts: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for key, value in pairs:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode) or (not key.style and re.fullmatch(NOT_TEXT, key.value)):
            raise InputError(f"has a key on line {line} that is not text; quote it")
        if key.value in texts:
            raise InputError(f"has {key.value} again on line {line}; keep one")
        text = copy(key)  # an alias may use the same node as a value
        if text.tag != f"{TAG}merge":
            text.tag = f"{TAG}str"
        texts[key.value] = text, value
    return list(texts.values())
