from collections import Counter
from itertools import chain

import pytest

from refppo.oracle.patches.edits import TIERS, changed_words, edits_by_rule
from refppo.oracle.patches.source import Edit, Source, python, tidy
from refppo.oracle.patches.tracing import Scene
from tests.oracle.patches.made_up_lines import statement_of


def letters(text):
    """Enough to tell these edits apart, and much faster than tidying each."""
    return python(text).replace("(", "").replace(")", "")


def cost_of(text, repair, line=1, also=""):
    """The least at which the repair is offered."""
    statement = statement_of(text, line, also)
    return min(
        cost
        for tier in range(len(TIERS))
        for cost, edit in chain(*edits_by_rule(statement, tier))
        if letters(edit.apply(text)) == letters(repair) and tidy(edit.apply(text)) == repair
    )


@pytest.mark.parametrize(
    ("line", "repair", "cost"),
    [
        ("y = new + old", "y = new - old", 0),
        ("y = adv * 2", "y = adv ** 2", 0),
        ("y = 1e8", "y = 1e-8", 0),
        ("y = max(new, old)", "y = min(new, old)", 0),
        ("y = adv.sum()", "y = adv.sum(axis=0)", 1),
        ("y = values[:]", "y = values[1:]", 1),
        ("y = new - old", "y = np.exp(new - old)", 2),
        ("y = std", "y = np.log(std)", 3),
        ("y = adv", "y = adv - adv.mean()", 4),
    ],
)
def test_the_more_usual_a_slip_the_less_its_repair_costs(line, repair, cost):
    assert cost_of(line, repair) == cost


@pytest.mark.parametrize(
    ("name", "line", "repair", "unread", "read"),
    [
        ("gamma", "y = 0.9", "y = gamma", 0, 1),
        ("done", "y = last", "y = last * (1 - done)", 0, 2),
        ("values", "y = adv", "y = adv + values", 1, 3),
        ("old", "y = new", "y = np.minimum(new, old)", 1, 4),
        ("values", "y = 0.9", "y = values", 1, 4),
    ],
)
def test_a_variable_that_is_never_read_is_put_in_sooner(name, line, repair, unread, read):
    for other, cost in ((f"\n{name} = f()", unread), (f"\nf({name})", read)):
        assert cost_of(line + other, repair + other) == cost


def test_each_variable_that_an_edit_leaves_unread_costs_two_tiers():
    assert cost_of("y = gamma * gae", "y = gae") == 2
    assert cost_of("y = gamma * lam * gae", "y = gae") == 4


@pytest.mark.parametrize(
    ("text", "line"), [("f(gamma)\ny = {}", 2), ("y = {}\nf(gamma)", 1)], ids=["up", "down"]
)
def test_a_variable_that_is_still_read_elsewhere_costs_nothing(text, line):
    assert cost_of(text.format("gamma * gae"), text.format("gae"), line) == 0


def test_a_variable_that_is_read_right_after_a_removed_line_costs_nothing():
    assert cost_of("gae = loss\nloss.backward()", "loss.backward()") == 0


def test_a_function_that_is_no_longer_called_costs_nothing():
    assert cost_of("y = abs(gae)", "y = gae") == 0


def test_a_replacement_keeps_its_meaning_within_a_larger_expression():
    assert cost_of("y = gae * done", "y = gae * (1 - done)") == 0


def test_an_edit_that_changes_nothing_is_not_offered():
    text = "gae = max(gae + last)"
    statement = statement_of(text)
    edits = [edit for tier in (0, 1) for _, edit in chain(*edits_by_rule(statement, tier))]
    olds = [text[edit.start : edit.end] for edit in edits]
    assert edits
    assert not any(python(edit.text) in (old, f"({old})") for edit, old in zip(edits, olds))


def test_the_changed_words_are_those_that_an_edit_takes_out_and_puts_in():
    source = Source("y = max(old, old) + gae", Scene())
    edit = Edit(len("y = "), len("y = max(old, old)"), "min(old, new_2)")
    assert changed_words(source, edit) == (Counter(["max", "old"]), Counter(["min", "new_2"]))
