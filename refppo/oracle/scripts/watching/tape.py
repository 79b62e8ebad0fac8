"""Records torch's operations from the networks' last layers to a loss, and replays them on other inputs.

Autograd gives a loss's derivatives at one point. A replay gives them at any point, with the script's own
advantages, returns and old log-probabilities in place, whatever those are called.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import torch
from torch import Tensor

from refppo.oracle.scripts.watching.places import place

# A normaliser is made of these, so their result is traced back to the observation that went in.
RESCALING = {"add", "sub", "mul", "div", "clamp", "clip", "to", "float", "layer_norm", "batch_norm"}
FLOATS_KEPT = 16
ORDER = count()


@dataclass
class Node:
    """A tensor. A head is the output of a layer; a call is what was computed from heads with a gradient."""

    value: Tensor
    batch: Any = None  # the input of the network that it came from
    source: Tensor | None = None  # what it was before it was rescaled, if it came from no network
    weight: Tensor | None = None  # a head's
    function: Any = None  # a call's, with nodes for those arguments that have one
    args: Any = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    index: int = 0  # among the call's results
    with_grad: bool = True
    place: str | None = None
    order: int = field(default_factory=ORDER.__next__)

    # Nodes are keys, so each equals only itself.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @property
    def name(self) -> str:
        return name_of(self.function)

    @property
    def is_live(self) -> bool:
        return self.weight is not None or self.function is not None

    @property
    def operands(self) -> list[Any]:
        return [
            each for each in _leaves([*self.args, *self.kwargs.values()]) if isinstance(each, Node | Tensor)
        ]

    @property
    def parents(self) -> list["Node"]:
        return [each for each in self.operands if isinstance(each, Node)]


def name_of(function: Any) -> str:
    """`a - b`, `a.sub_(b)` and `torch.sub(a, b)` are all "sub"."""
    return str(getattr(function, "__name__", None)).strip("_")


def _leaves(arguments: Any) -> list[Any]:
    return [leaf for each in arguments for leaf in (each if type(each) in (list, tuple) else [each])]


def _mapped(change: Callable[[Any], Any], nested: Any) -> Any:
    if type(nested) is dict:
        return {name: _mapped(change, each) for name, each in nested.items()}
    if type(nested) in (list, tuple):
        return type(nested)(_mapped(change, each) for each in nested)
    return change(nested)


def _is_in_place(function: Any) -> bool:
    name: str = function.__name__
    return name == "__setitem__" or (name.endswith("_") and not name.startswith("_"))


def _results(returned: Any) -> Any:
    return returned if isinstance(returned, tuple | list) else [returned]


class Tape:
    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}  # by the id of a tensor, which the node keeps alive
        self.floats: deque[float] = deque(maxlen=FLOATS_KEPT)  # what item() has taken out of live tensors

    def add(self, node: Node) -> None:
        self.nodes[id(node.value)] = node

    def forget(self, before: float) -> None:
        """Older tensors become constants."""
        self.nodes = {key: node for key, node in self.nodes.items() if node.order >= before}

    def run(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Call a torch function, and note where its results came from."""
        if _is_in_place(function) and any(each.is_live for each in self._known(args, kwargs)):
            return self._run_in_place(function, args, kwargs)
        result = function(*args, **kwargs)
        if isinstance(result, float) and any(each.is_live for each in self._known(args, kwargs)):
            self.floats.append(result)
        self._note(function, args, kwargs, _results(result))
        return result

    def _run_in_place(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """A replay needs what was overwritten, so a copy takes its place on the tape."""
        target, *others = args
        with torch.enable_grad():  # or the copy would seem to have been detached
            before = target.clone()
        if node := self.nodes.pop(id(target), None):
            node.value = before
            self.add(node)
        result = function(*args, **kwargs)
        self._note(function, (before, *others), kwargs, [target])
        return result

    def _known(self, args: Any, kwargs: dict[str, Any]) -> list[Node]:
        return [self.nodes[id(each)] for each in _leaves([*args, *kwargs.values()]) if id(each) in self.nodes]

    def _note(self, function: Any, args: Any, kwargs: dict[str, Any], results: Any) -> None:
        for index, result in enumerate(results):
            if not isinstance(result, Tensor) or id(result) in self.nodes:
                continue
            node = Node(result)
            known = self._known(args, kwargs)
            node.batch = max(
                (each.batch for each in known if each.batch and each.value.is_floating_point()), default=None
            )
            if any(each.is_live for each in known):
                node.function, node.index, node.with_grad = function, index, torch.is_grad_enabled()
                (node.args, node.kwargs), node.place = _mapped(self._live, (args, kwargs)), place()
            elif not node.batch and name_of(function) in RESCALING and args and isinstance(args[0], Tensor):
                node.source = self.source(args[0])
            if node.function or node.batch or node.source is not None:
                self.add(node)

    def source(self, tensor: Tensor) -> Tensor:
        node = self.nodes.get(id(tensor))
        return tensor if node is None or node.source is None else node.source

    def _live(self, argument: Any) -> Any:
        node = self.nodes.get(id(argument))
        return node if node and node.is_live else argument


def history(last: Node) -> list[Node]:
    """The node and all that it was computed from, in the order that they ran."""
    found, waiting = {last}, [last]
    for node in waiting:
        new = set(node.parents) - found
        found |= new
        waiting += new
    return sorted(found, key=lambda node: node.order)


def replay(nodes: list[Node], changes: dict[Node, Tensor], past_detach: bool = False) -> dict[Node, Tensor]:
    """Each node's value if some have others. Heads begin a new graph. What was detached stays as it was,
    unless `past_detach`."""
    values: dict[Node, Tensor] = {}
    for node in nodes:
        if node in changes:
            values[node] = changes[node]
        elif node.function is None:
            values[node] = node.value.detach().requires_grad_()
        elif not past_detach and _detaches(node):
            values[node] = node.value
        else:
            values[node] = _call_again(node, values)
    return values


def _call_again(node: Node, values: dict[Node, Tensor]) -> Any:
    args, kwargs = _mapped(
        lambda each: values[each] if isinstance(each, Node) else each, (node.args, node.kwargs)
    )
    if _is_in_place(node.function):
        args = (args[0].clone(), *args[1:])
    with torch.set_grad_enabled(node.with_grad):
        returned = node.function(*args, **kwargs)
    return args[0] if _is_in_place(node.function) else _results(returned)[node.index]


def _detaches(node: Node) -> bool:
    had_gradient = any(parent.value.requires_grad for parent in node.parents)
    return had_gradient and node.value.is_floating_point() and not node.value.requires_grad
