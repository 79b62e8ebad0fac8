import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refppo.oracle.patches.source import CLOSE, OPEN, Edit, Source, grouped, last_name, python, tidy
from refppo.oracle.patches.tracing import Kind, Scene, Value
from tests.oracle.patches.made_up_scenes import (
    FLAG,
    FLAG_ROW,
    FLAG_TABLE,
    INDEX,
    NUMBER,
    ROW,
    TABLE,
    node_of,
    ran,
)


def edited(text):
    """Braces stand for the parentheses that an edit has added."""
    return text.replace("{", OPEN).replace("}", CLOSE)


def test_an_edit_replaces_the_characters_from_its_start_up_to_its_end():
    assert Edit(2, 5, "-").apply("abcdefg") == "ab-fg"


def test_a_grouped_text_runs_in_parentheses():
    assert python(f"2 * {grouped('a + b')}") == "2 * (a + b)"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y = {a + b}", "y = a + b"),
        ("y = {a + b} * c", "y = (a + b) * c"),
        ("y = {{a * b} - {c - {d}}}", "y = a * b - (c - d)"),
        ("y = {a +\n b}", "y = (a +\n b)"),
        ("y = not{a}", "y = not(a)"),
        ("y = {1}.real", "y = (1).real"),
        ("y = f({a + b})", "y = f(a + b)"),
        ("y = f({a, b})", "y = f((a, b))"),
        ("y = f({a}, {b})", "y = f(a, b)"),
        ("{X + 1}", "X + 1"),
    ],
)
def test_tidy_keeps_only_the_added_parentheses_that_are_needed(text, expected):
    assert tidy(edited(text)) == expected


def test_tidy_drops_the_authors_parentheses_only_where_they_hold_just_the_edit():
    assert tidy(edited("y = (a * b) + ({c * d}) - e")) == "y = (a * b) + c * d - e"
    assert tidy(edited("y = ({a + b}) * c")) == "y = (a + b) * c"


FORMS = ["({0})", "{{{0}}}", "-{0}", "f({0})", "{0}[{1}]", "{0}.T", "f({0}, {1})", "{{{0}, {1}}}"]
FORMS += ["{0} - {1}", "{0} * {1}", "{0} ** {1}", "{0} < {1}", "{{{0} or {1}}}", "{{{0} -\n{1}}}"]
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b"]),
    lambda parts: st.builds(str.format, st.sampled_from(FORMS), parts, parts),
    max_leaves=12,
)


@given(EXPRESSIONS)
def test_tidy_keeps_the_syntax_tree(expression):
    text = edited(f"y = {{{expression}}} * 2")
    assert ast.dump(ast.parse(tidy(text))) == ast.dump(ast.parse(python(text)))


@pytest.mark.parametrize(
    ("text", "name"),
    [("x", "x"), ("np.exp(x)", "exp"), ("self.values[t]", "values"), ("f(x)[0]", "f"), ("a + b", "")],
)
def test_the_last_name_leaves_out_owners_arguments_and_indices(text, name):
    assert last_name(ast.parse(text).body[0].value) == name


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"], ids=["unix", "windows", "old-mac"])
def test_a_nodes_text_is_found_after_form_feeds_and_letters_of_several_bytes(ending):
    text = ending.join(["# a\fb\N{LINE SEPARATOR}c", "", "γ = λ * (δ +", "  ε) - 1"])
    source = Source(text, Scene())
    product = source.tree.body[0].value.left
    assert source[product] == f"λ * (δ +{ending}  ε)"
    assert source.span(product) == (text.index("λ"), text.index(" - 1"))


def test_an_edited_text_is_parsed_with_its_parentheses_and_keeps_their_marks():
    source = ran(edited("y = {a + b} * c"))
    product = source.tree.body[0].value
    assert (source[product], source[product.left]) == (edited("{a + b} * c"), "a + b")


def test_a_part_of_an_expression_can_be_replaced():
    source = ran("y = f(a, b + 1) * 2")
    assert source.around(node_of(source, "f(a, b + 1)"), node_of(source, "b"), "new") == "f(a, new + 1)"


@pytest.mark.parametrize("keyword", ["def", "async def"])
def test_a_node_has_its_ancestors_and_lies_in_its_nearest_function(keyword):
    source = ran(f"{keyword} f():\n    for t in steps:\n        y = -x")
    [function] = source.tree.body
    [loop] = function.body
    [assignment] = loop.body
    x = node_of(source, "x")
    assert [*source.ancestors(x)] == [assignment.value, assignment, loop, function, source.tree]
    assert (source.scope(x), source.scope(function)) == (function, source.tree)


def in_reach(text, *lines):
    """For each top-level statement, if these lines ran, each with a variable of its own."""
    source = Source(text, Scene(lines={line: {f"v{line}"} for line in lines}))
    return [*map(source.in_reach, source.tree.body)]


def test_a_statement_reaches_what_any_of_its_own_lines_did():
    assert in_reach("a = 1\nb = (\n  c\n)\nd = 2", 1, 3, 4, 5) == [{"v1"}, {"v3", "v4"}, {"v5"}]


def test_a_statement_with_a_body_reaches_only_what_its_head_did():
    assert in_reach("if (a and\n  b):\n  c\n  d\nif e: f\ng", *range(1, 7)) == [{"v1", "v2"}, {"v5"}, {"v6"}]


def test_a_statement_that_never_began_differs_from_one_with_nothing_in_reach():
    source = Source("a = 1\nb = 2", Scene(lines={2: set()}))
    assert [*map(source.in_reach, source.tree.body)] == [None, set()]


def test_the_head_of_the_edited_function_counts_as_run():
    assert in_reach("def f(a=1):\n  pass\ndef g(b=2):\n  pass", 2) == [set(), None]


def test_reads_are_listed_by_offset_and_spelt_with_double_quotes():
    text = "y = x\nz = d['k'] + x\nself.a = self.b"
    assert {name: sorted(offsets) for name, offsets in ran(text).reads.items()} == {
        "x": [4, 19],
        'd["k"]': [10],
        "d": [10],
        "self": [21, 30],
        "self.b": [30],
    }


TENSOR = Value(Kind.NUMBER, (3,), "torch")
VALUES = {"x": TABLE, "row": ROW, "done": FLAG_TABLE, "t": INDEX, "gamma": NUMBER, "tensor": TENSOR}
VALUES |= {"self.last": ROW, 'batch["done"]': FLAG_ROW, "mask": FLAG_ROW}


def value(text):
    source = ran(text, VALUES)
    return source.value(source.tree.body[0].value)


def test_a_variable_or_field_gives_what_it_was_seen_to_hold():
    assert [value("x"), value("self.last"), value("batch['done']")] == [TABLE, ROW, FLAG_ROW]


def test_a_literal_has_the_kind_of_its_type():
    assert [value("True"), value("1"), value("1.0")] == [FLAG, INDEX, NUMBER]


@pytest.mark.parametrize("text", ["'mean'", "None", "name", "self.net", "[x, x]", "names[t]", "lambda: x"])
def test_other_things_are_not_numbers(text):
    assert value(text) is None


@pytest.mark.parametrize("text", ["len(x)", "range(n)", "x.size(0)", "x.numel()", "x.shape[0]", "x.ndim"])
def test_a_count_is_an_index(text):
    assert value(text) == INDEX


def test_only_an_index_takes_an_axis_away():
    assert [value("x[t]"), value("done[t + 1]"), value("x[0][1]").shape] == [ROW, FLAG_ROW, ()]
    assert [value("x[1:]"), value("x[mask]")] == [TABLE, TABLE]


@pytest.mark.parametrize("text", ["policy.entropy()", "math.pi", "a * b"])
def test_pi_and_the_results_of_unknown_operations_are_taken_for_numbers(text):
    assert value(text) == NUMBER


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gamma * x + row", TABLE),
        ("tensor + x", TABLE),
        ("row + tensor", TENSOR),
        ("np.exp(-row)", ROW),
        ("x.T", TABLE),
        ("gamma or row", ROW),
        ("row if t else 0", ROW),
        ("t + 1", INDEX),
        ("t / gamma", NUMBER),
    ],
)
def test_an_operation_gives_the_shape_of_its_widest_part(text, expected):
    assert value(text) == expected


def test_comparisons_and_arithmetic_on_flags_give_flags_until_a_number_comes_in():
    assert [value("x > 0"), value("1 - done"), value("row * done")] == [FLAG_TABLE, FLAG_TABLE, TABLE]
