"""Edits that look like real PPO bugs, and that mutmut does not make.

An operator takes one node of the syntax tree and yields edits: a node, and what to put in its place.
"""

from collections.abc import Iterator, Set

import libcst as cst
import libcst.matchers as match

Edits = Iterator[tuple[cst.CSTNode, cst.CSTNode]]

PAIRED_CALLS = [("min", "max"), ("minimum", "maximum"), ("argmin", "argmax"), ("mean", "sum"), ("any", "all")]
PAIRED_WORDS = [("terminated", "truncated"), ("old", "new"), ("gamma", "gae_lambda"), ("gamma", "lambda_")]
REMOVABLE_METHODS = {"abs", "clone", "copy", "detach"}
REMOVABLE_FUNCTIONS = {"abs", "copy", "deepcopy", "reversed"}
NO_GRADIENT = {"inference_mode", "no_grad"}
TRAINED_THROUGH = {"entropy", "forward", "log_prob", "loss"}
GENERATORS, NOISES = {"generator", "rng"}, {"gumbel", "random", "standard_normal"}
NUMERIC_TYPES = {"Array", "NDArray", "Tensor", "float", "int", "ndarray"}
OPPOSITES = match.Equal() | match.NotEqual() | match.Is() | match.IsNot() | match.In() | match.NotIn()
NEGATED = match.UnaryOperation(match.Not()) | match.Comparison(
    comparisons=[match.ComparisonTarget(OPPOSITES)]
)


def last_name(node: cst.CSTNode) -> str:
    """The word that names a call, an attribute or a type: `mean` in `np.mean(x)`."""
    match node:
        case cst.Name(value=word) | cst.Attribute(attr=cst.Name(value=word)):
            return word
        case cst.Call(func=inner) | cst.Subscript(value=inner):
            return last_name(inner)
    return ""


def renamed(node: cst.BaseExpression, word: str) -> cst.BaseExpression:
    if isinstance(node, cst.Attribute):
        return node.with_changes(attr=cst.Name(word))
    return node.with_changes(value=word)


def bracketed(node: cst.BaseExpression) -> cst.BaseExpression:
    return node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def negated(node: cst.BaseExpression) -> cst.BaseExpression:
    return cst.UnaryOperation(cst.Not(), bracketed(node))


def shift_float(node: cst.CSTNode) -> Edits:
    """0.99 becomes 0.9801: too little for a range check to notice."""
    if isinstance(node, cst.Float) and node.evaluated_value != float("inf"):
        yield node, node.with_changes(value=repr(float(f"{node.evaluated_value * 0.99 or 0.01:.12g}")))


def swap_paired_call(node: cst.CSTNode) -> Edits:
    """min for max, mean for sum, and back."""
    if isinstance(node, cst.Call) and isinstance(node.func, cst.Name | cst.Attribute):
        for one, other in [*PAIRED_CALLS, *(pair[::-1] for pair in PAIRED_CALLS)]:
            if last_name(node) == one and isinstance(node.func, cst.Name) and other == "mean":
                # Python has a sum of its own, but no mean.
                yield node.func, cst.parse_expression('__import__("statistics").mean')
            elif last_name(node) == one:
                yield node.func, renamed(node.func, other)


def delete_call(node: cst.CSTNode) -> Edits:
    """`optimizer.zero_grad()` is forgotten."""
    if isinstance(node, cst.Expr) and isinstance(node.value, cst.Call):
        yield node, cst.Pass()


def delete_raise(node: cst.CSTNode) -> Edits:
    """An error is swallowed."""
    if isinstance(node, cst.Raise):
        yield node, cst.Pass()


def multiply_elementwise(node: cst.CSTNode) -> Edits:
    """`a @ b` becomes `a * b`."""
    if isinstance(node, cst.MatrixMultiply):
        yield node, cst.Multiply()


def remove_wrapper(node: cst.CSTNode) -> Edits:
    """`x.detach()`, `abs(x)`, `reversed(x)` or a copy of `x` becomes plain `x`."""
    match node:
        case cst.Call(func=cst.Attribute(value=inner), args=[]) if last_name(node) in REMOVABLE_METHODS:
            yield node, bracketed(inner)
        case cst.Call(args=[cst.Arg(value=inner)]) if last_name(node) in REMOVABLE_FUNCTIONS:
            yield node, bracketed(inner)
        case cst.Call(
            func=cst.Name(value="list" | "dict"),
            args=[cst.Arg(value=cst.Name() | cst.Attribute() as inner, keyword=None, star="")],
        ):
            yield node, bracketed(inner)
        case cst.Call(
            func=cst.Attribute(value=cst.Name(value="np"), attr=cst.Name(value="array")),
            args=[cst.Arg(value=cst.Name() | cst.Attribute()), *_],
        ):
            yield node.func, renamed(node.func, "asarray")


def remove_no_grad(node: cst.CSTNode) -> Edits:
    """Gradients flow where they were switched off."""
    if isinstance(node, cst.WithItem) and last_name(node.item) in NO_GRADIENT:
        yield node.item, cst.parse_expression('__import__("contextlib").nullcontext()')
    if isinstance(node, cst.Decorator) and last_name(node.decorator) in NO_GRADIENT:
        yield node.decorator, cst.parse_expression("(lambda function: function)")


def stop_gradient(node: cst.CSTNode, function: cst.FunctionDef) -> Edits:
    """A loss, or what it is computed from, is detached. Elsewhere a `detach` often changes nothing."""
    is_trained = function.name.value in TRAINED_THROUGH or function.name.value.endswith("_loss")
    if not (isinstance(node, cst.Return) and node.value and function.returns and is_trained):
        return
    result, kind = node.value, function.returns.annotation
    if isinstance(result, cst.Tuple):
        result = result.elements[0].value
    elif last_name(kind) == "tuple":
        return
    if match.findall(kind, match.Name("Tensor")) and last_name(result) != "None":
        yield result, cst.Call(cst.Attribute(bracketed(result), cst.Name("detach")))


def share_draw(node: cst.CSTNode) -> Edits:
    """An array of noise holds one draw many times."""
    match node:
        case cst.Call(func=cst.Attribute(value=source), args=[_]) if last_name(source) in GENERATORS:
            if last_name(node) in NOISES:
                repeat = cst.parse_expression("(lambda noise: 0 * noise + noise.flat[0])")
                yield node, cst.Call(repeat, [cst.Arg(node)])


def skip_step(node: cst.CSTNode) -> Edits:
    """`x = standardize(x)` is forgotten."""
    match node:
        case cst.Assign(
            targets=[cst.AssignTarget(cst.Name(value=name))],
            value=cst.Call(args=[cst.Arg(value=cst.Name(value=argument), keyword=None, star=""), *_]),
        ) if name == argument:
            yield node, cst.Pass()


def remove_filter(node: cst.CSTNode) -> Edits:
    """A comprehension keeps what it should leave out, such as padding."""
    if isinstance(node, cst.CompIf):
        yield node.test, bracketed(cst.Name("True"))


def negate_condition(node: cst.CSTNode) -> Edits:
    """`if done` becomes `if not done`, unless mutmut makes the same edit by turning `==` into `!=`."""
    if isinstance(node, cst.If | cst.IfExp | cst.While | cst.CompIf) and not match.matches(
        node.test, NEGATED
    ):
        yield node.test, negated(node.test)


def spoil_message(node: cst.CSTNode) -> Edits:
    """The words of an f-string are lost."""
    if isinstance(node, cst.FormattedString):
        for part in node.parts:
            if isinstance(part, cst.FormattedStringText):
                yield part, part.with_changes(value="XX")


def spoil_result(node: cst.CSTNode, function: cst.FunctionDef) -> Edits:
    """A number is returned with the wrong sign, a truth value is negated, and anything else is lost."""
    if not isinstance(node, cst.Return) or node.value is None or last_name(node.value) == "None":
        return
    kind = last_name(function.returns.annotation) if function.returns else ""
    is_zero = isinstance(node.value, cst.Integer | cst.Float) and not node.value.evaluated_value
    if kind == "bool":
        yield node.value, negated(node.value)
    elif kind in NUMERIC_TYPES and not is_zero:
        yield node.value, cst.UnaryOperation(cst.Minus(), bracketed(node.value))
    else:
        yield node.value, cst.Name("None")


def partners(name: str) -> list[str]:
    """The names that are easily written in place of this one.

    >>> partners("is_terminated"), partners("old_values"), partners("threshold")
    (['is_truncated', 'old_is_terminated'], ['new_values', 'values'], ['old_threshold'])
    """
    pairs = [*PAIRED_WORDS, *(pair[::-1] for pair in PAIRED_WORDS)]
    padded = f"_{name}_"
    swapped = [padded.replace(f"_{one}_", f"_{other}_")[1:-1] for one, other in pairs if f"_{one}_" in padded]
    return [*swapped, name.removeprefix("old_") if name.startswith("old_") else f"old_{name}"]


def swap_paired_name(node: cst.Name | cst.Attribute, known: Set[str]) -> Edits:
    """terminated for truncated, old for new, gamma for lambda, where the other name exists."""
    for partner in partners(last_name(node)):
        if partner in known:
            yield node, renamed(node, partner)


CONTEXT_FREE = [
    shift_float,
    swap_paired_call,
    delete_call,
    delete_raise,
    multiply_elementwise,
    remove_wrapper,
    remove_no_grad,
    share_draw,
    skip_step,
    remove_filter,
    negate_condition,
    spoil_message,
]
