import math

import pytest

from refppo.oracle.patches import queue as module
from refppo.oracle.patches.queue import Candidate, Queue
from refppo.oracle.patches.source import Edit, grouped, tidy
from tests.oracle.patches.made_up_scenes import NUMBER, ran


def queue_of(known=(), values=(), **originals):
    """Each original is a text and the extra cost of an edit there."""
    texts = {key: (text, ran(text, values).scene, extra) for key, (text, extra) in originals.items()}
    return Queue(texts, known)


def drained(queue, last=math.inf):
    return [entry for _ in range(30) if (entry := queue.pop(last))]


def order(queue, last=math.inf):
    return [(priority, *candidate.texts.values()) for priority, candidate in drained(queue, last)]


@pytest.fixture
def toy_rules(monkeypatch):
    """Sets the edits of each tier. Each puts a text in place of a statement's value, at a cost."""

    def use(*tiers):
        def edits_by_rule(statement, tier):
            span = statement.source.span(statement.node.value)
            worked_out.append(tier)
            return [[(cost, Edit(*span, text))] for cost, text in tiers[tier]]

        worked_out = []
        monkeypatch.setattr(module, "TIERS", tiers)
        monkeypatch.setattr(module, "edits_by_rule", edits_by_rule)
        return worked_out

    return use


def test_a_candidate_has_its_cost_its_text_and_the_place_of_its_edit(toy_rules):
    toy_rules([(0, "a")], [(1, "b")])
    assert drained(queue_of(f=("y = x", 3))) == [
        (3, Candidate(4, {"f": "y = a"}, (("f", 4),))),
        (4, Candidate(5, {"f": "y = b"}, (("f", 4),))),
    ]


def test_cheaper_edits_come_first_and_equal_ones_in_the_order_of_the_texts(toy_rules):
    toy_rules([(0, "a"), (0, "b")], [(1, "c")])
    assert order(queue_of(f=("y = x", 1), g=("z = x", 0))) == [
        (0, "z = a"),
        (0, "z = b"),
        (1, "y = a"),
        (1, "y = b"),
        (1, "z = c"),
        (2, "y = c"),
    ]


def test_an_edit_that_costs_more_than_its_tier_waits_for_its_turn(toy_rules):
    toy_rules([(2, "a"), (0, "b")], [(1, "c")])
    assert order(queue_of(f=("y = x", 3))) == [(3, "y = b"), (4, "y = c"), (5, "y = a")]


def test_a_text_is_handed_out_only_once(toy_rules):
    toy_rules([(0, "a")], [(1, "a"), (1, "b")])
    assert order(queue_of(f=("y = x", 0))) == [(0, "y = a"), (1, "y = b")]


def test_edits_beyond_the_last_priority_wanted_are_not_worked_out_until_they_are_wanted(toy_rules):
    worked_out = toy_rules([(0, "a")], [(1, "b")], [(2, "c")])
    queue = queue_of(f=("y = x", 2))
    assert order(queue, last=3) == [(2, "y = a"), (3, "y = b")]
    assert worked_out == [0, 1]
    assert order(queue) == [(4, "y = c")]


def test_a_second_edit_adds_to_the_first_in_its_own_text_or_in_another(toy_rules):
    toy_rules([(0, "a")], [(3, "b")])
    queue = queue_of(f=("y = x", 0), g=("z = x", 1))
    drained(queue)
    queue.extend(Candidate(7, {"f": "new = x"}, (("f", 0),)), 20)
    assert drained(queue) == [
        (20, Candidate(8, {"f": "new = a"}, (("f", 0), ("f", 6)))),
        (21, Candidate(9, {"f": "new = x", "g": "z = a"}, (("f", 0), ("g", 4)))),
        (23, Candidate(11, {"f": "new = b"}, (("f", 0), ("f", 6)))),
        (24, Candidate(12, {"f": "new = x", "g": "z = b"}, (("f", 0), ("g", 4)))),
    ]


def test_a_call_is_edited_only_if_its_function_is_known_to_change_numbers(toy_rules):
    toy_rules([(0, "a")])
    assert order(queue_of(["update"], f=("log(x)\nupdate(x)", 0))) == [(0, "log(x)\na")]


@pytest.mark.parametrize(
    ("other", "is_unused"),
    [
        ("z = self.last", False),
        ("z = self.last == 0", False),
        ("self.last = 0", True),
        ("self.last=0", True),
        ("self.lasts = 0", True),
    ],
)
def test_a_field_that_another_function_reads_is_not_unused(monkeypatch, other, is_unused):
    def edits_by_rule(statement, tier):
        return [[(tier, Edit(0, 1, name)) for name in statement.unused]]

    monkeypatch.setattr(module, "edits_by_rule", edits_by_rule)
    queue = queue_of(values={"self.last": NUMBER}, f=("y = self.x", 0), g=(other, 9))
    assert order(queue, last=0) == [(0, "self.last = self.x")] * is_unused


def test_the_real_rules_offer_the_other_sign_first():
    _, candidate = queue_of(values={"a": NUMBER, "b": NUMBER}, f=("y = a + b", 0)).pop(0)
    assert tidy(candidate.texts["f"]) == "y = a - b"


def test_a_modules_constant_is_offered_another_value():
    queue = queue_of(EPS=(grouped("0.01"), 0))
    assert "1e-8" in [tidy(text) for _, text in order(queue, last=1)]
