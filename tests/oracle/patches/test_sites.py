import ast

import pytest

from refppo.oracle.patches.sites import only_reports, statements
from refppo.oracle.patches.source import Source, grouped, python
from refppo.oracle.patches.tracing import Kind, Scene, Value
from tests.oracle.patches.made_up_scenes import FLAG_ROW, FLAG_TABLE, INDEX, NUMBER, ROW, TABLE, ran

VALUES = {"x": TABLE, "a": NUMBER, "b": NUMBER, "t": INDEX, "done": FLAG_ROW}
TORCH, JAX = ROW._replace(library="torch"), ROW._replace(library="jax")


def statement(text, values=VALUES, aliases=(), elsewhere=()):
    """The last one that begins with `y`, or else the first of all."""
    found = statements(ran(text, values, aliases), (), elsewhere)
    return [found[0], *(each for each in found if each.source[each.node].startswith("y"))][-1]


def site(text, part, *scene):
    return next(each for each in statement(text, *scene).sites if each.source[each.node] == part)


def reports(text):
    return only_reports(ast.parse(text).body[0], {"update"})


@pytest.mark.parametrize("text", ["print(x)", "np.save(file, arr=x)", "with lock:\n  log(x)\n  log(y)"])
def test_a_call_whose_result_is_dropped_only_reports(text):
    assert reports(text)


@pytest.mark.parametrize(
    "text",
    [
        "y = f(x)",
        "x + 1",
        "self.update(x)",
        "returns.append(x)",
        "optimizer.zero_grad()",
        "x.clamp(0, 1)",
        "x.squeeze()",
        "x.mul_(2)",
        "np.exp(x, where=mask, out=x)",
        "with lock:\n  log(x)\n  y = 1",
    ],
)
def test_a_statement_that_changes_numbers_or_was_meant_to_does_more_than_report(text):
    assert not reports(text)


def test_only_statements_that_ran_and_do_arithmetic_are_listed():
    text = "import a\nfrom a import b\nassert a\nraise a\nprint(a)\nupdate(a)\ny = 1\nz = 2"
    source = Source(text, Scene(lines={line: {"a"} for line in range(1, 7)} | {7: set()}))
    found = [(source[each.node], each.names, each.unused) for each in statements(source, {"update"})]
    assert found == [("update(a)", {"a"}, {}), ("y = 1", set(), {})]


LOOPS = """\
def f():
    z = x[first]
    for t in steps:
        z = x[outer]
        {loop}:
            y = x[t] + x[t + 1] + done[t] + x[0] + x.shape[axis]
"""


@pytest.mark.parametrize("loop", ["for i in steps", "while a"])
def test_the_indices_are_those_of_the_nearest_loop_that_have_a_variable(loop):
    assert sorted(statement(LOOPS.format(loop=loop)).indices) == ["t", "t + 1"]


def test_outside_a_loop_the_indices_are_those_of_the_function():
    assert statement("z = x[other]\ndef f():\n  z = x[t]\n  if a:\n    y = 1").indices == ["t"]


def test_parameters_and_variables_that_are_never_read_are_unused_and_so_are_their_rows():
    text = "def f(x, a, b, done):\n  for t, _ in steps:\n    z = done[t]\n    y = b"
    unused = statement(text, VALUES | {"z": NUMBER, "_": INDEX, "GLOBAL": NUMBER}).unused
    assert [*unused.items()] == [("a", NUMBER), ("x", TABLE), ("z", NUMBER), ("x[t]", ROW)]


def test_a_field_is_unused_if_its_owner_is_mentioned_and_no_function_reads_it():
    names = ["self.read", "self.shared", "self.idle", 'batch["read"]', 'batch["idle"]', "other.idle"]
    values = dict.fromkeys([*names, 'batch["a.b"].shared'], NUMBER)
    unused = statement("y = self.read + batch['read']", values, (), {"shared"}).unused
    assert [*unused] == ['batch["idle"]', "self.idle"]


def test_the_atoms_are_the_variables_the_rows_of_flags_and_the_rows_that_the_function_reads():
    text = "def f():\n  z = x[t] + x[0] + later[t] + names[t]\n  y = 1"
    found = statement(text, {"x": TABLE, "t": INDEX, "done": FLAG_TABLE, "other": TABLE, "later": TABLE})
    found.names.remove("later")
    assert [*found.atoms.items()] == [
        ("done", FLAG_TABLE),
        ("other", TABLE),
        ("t", INDEX),
        ("x", TABLE),
        ("done[t]", FLAG_ROW),
        ("x[t]", ROW),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y = -a * f(b, k=1)", ["y", "-a * f(b, k=1)", "-a", "a", "f(b, k=1)", "f", "b", "1"]),
        ("if a:\n  z = b", ["a"]),
        ("y: Array = a", ["y", "a"]),
        ("def f(a: Array = 2) -> Array:\n  pass", ["2"]),
        ("with open(file):\n  z = b", []),
        ("y = f'{a + b}'", ["y"]),
        ("y = load(a, 'file')", ["y"]),
        ("y = load(f'{a}')", ["y"]),
        ("y = f(2, how='mean')", ["y", "f(2, how='mean')", "f", "2", "'mean'"]),
    ],
)
def test_the_sites_are_a_statements_own_expressions_other_than_types_and_text(text, expected):
    assert [each.source[each.node] for each in statement(text).sites] == expected


def test_a_site_has_its_text_in_parentheses_its_value_and_its_parent():
    found = site("y = (x + a) * b", "x + a")
    assert (found.text, found.value, found.source[found.parent]) == (grouped("x + a"), TABLE, "(x + a) * b")


def test_what_is_set_or_deleted_is_a_target():
    assert [site(text, "a").is_target for text in ("a = 1", "del a", "y = a")] == [True, True, False]


@pytest.mark.parametrize(
    ("text", "part", "kind"),
    [
        ("y = x[t]", "t", Kind.INDEX),
        ("y = done", "done", Kind.FLAG),
        ("y = x.mean()", "x.mean()", Kind.NUMBER),
        (grouped("0.5"), "0.5", Kind.NUMBER),
        ("y = name", "name", None),
        ("a = 1", "a", None),
        ("y = x.mean()", "x.mean", None),
        ("x.backward()", "x.backward()", None),
    ],
)
def test_a_site_has_a_kind_only_if_numbers_are_read_there(text, part, kind):
    assert site(text, part).kind is kind


@pytest.mark.parametrize("text", ["y = a * b", "y = b / a", "y = -a"])
def test_an_operand_of_a_product_a_quotient_or_a_minus_sign_is_a_factor(text):
    assert site(text, "a").is_factor


@pytest.mark.parametrize("text", ["y = a + b", "y *= a", "y = f(a)"])
def test_other_operands_are_not_factors(text):
    assert not site(text, "a").is_factor


@pytest.mark.parametrize(
    ("text", "part"), [("y = x", "x"), ("y = x.mean()", "x"), ("y = x[done]", "done"), ("y = x[t]", "x[t]")]
)
def test_numbers_and_flags_that_are_used_as_such_are_whole_and_can_be_wrapped(text, part):
    found = site(text, part)
    assert (found.is_whole, found.is_wrappable) == (True, True)


@pytest.mark.parametrize("text", ["x[t]", "len(x)", "x.shape", "x.dtype", "x.device", "x.at[t]"])
def test_an_array_that_is_only_looked_into_is_not_whole(text):
    found = site(f"y = {text}", "x")
    assert (found.is_whole, found.is_wrappable) == (False, False)


def test_an_index_is_not_whole_and_a_constant_is_not_wrapped():
    assert not site("y = t", "t").is_whole
    constant = site("y = 0.5", "0.5")
    assert (constant.is_whole, constant.is_wrappable) == (True, False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a * 2", ["a", "2"]),
        ("x[t]", ["x"]),
        ("x.T", ["x"]),
        ("x.clip(a, name, max=b)", ["x", "a", "b"]),
        ("np.exp(x)", ["x"]),
        ("vmap(f)(x)", ["x"]),
        ("a", []),
        ("0.5", []),
        ("[a, b]", []),
    ],
)
def test_the_operands_are_the_numbers_that_an_expression_is_made_of(text, expected):
    found = site(f"y = {text}", text)
    assert [found.source[each] for each in found.operands] == expected


def test_a_flag_is_subtracted_from_one_and_in_torch_also_as_a_float():
    assert [*map(python, site("y = x", "x").complements("done"))] == ["(1 - done)"]
    in_torch = site("y = x", "x", {"x": TORCH}).complements("done")
    assert [*map(python, in_torch)] == ["(1 - done)", "(1 - done.float())"]


ALL = {"numpy": "np", "jax.numpy": "jnp", "torch": "th"}


@pytest.mark.parametrize(
    ("values", "aliases", "expected"),
    [
        ({"a": TORCH, "b": ROW}, ALL, ("numpy", "np")),
        ({"a": ROW, "b": JAX}, ALL, ("jax", "jnp")),
        ({"a": TORCH, "b": NUMBER, "A": ROW}, ALL, ("torch", "th")),
        ({"b": NUMBER, "other": TORCH}, ALL, ("torch", "th")),
        ({"b": ROW}, {"torch": "th"}, ("torch", "th")),
        ({"b": JAX}, {}, ("jax", "jax.numpy")),
        ({"b": Value(Kind.NUMBER, (3,), "pandas")}, {}, ("numpy", "numpy")),
    ],
)
def test_the_library_is_that_of_the_nearest_array_and_one_that_is_imported_comes_first(
    values, aliases, expected
):
    found = site("y = [a, b]", "b", values, aliases)
    assert (found.library, found.module) == expected


def test_a_call_that_is_a_constants_value_is_not_dropped():
    [statement] = statements(Source(grouped("math.log(2.5)"), Scene(lines={1: set()})), ())
    assert statement.sites[0].kind == Kind.NUMBER
