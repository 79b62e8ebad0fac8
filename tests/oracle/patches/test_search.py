import math
from typing import NamedTuple

import pytest

from refppo.oracle import Report
from refppo.oracle.formula import convention
from refppo.oracle.patches import search
from refppo.oracle.patches.allowed import allowed
from refppo.oracle.patches.bench import Bench
from refppo.oracle.patches.queue import Candidate
from refppo.oracle.patches.screen import Screen
from refppo.oracle.patches.search import Fit, Search
from refppo.oracle.patches.source import grouped
from refppo.oracle.patches.state import Snapshot
from refppo.oracle.patches.tracing import Kind, Scene, Value
from refppo.oracle.wishes import Wishes
from tests.oracle.helpers import toy
from tests.oracle.patches.toy_searches import Clock, adapter_of, case, isolate, load

RIGHT = "gamma * rewards + values"
TWO_RIGHT = f"{RIGHT} + (rewards > 2)"
# The right numbers, by way of a variable that has no effect.
DEAD = f"x = rewards; return {RIGHT} + 0 * x"


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    isolate(monkeypatch)


class Text(NamedTuple):
    text: str


def rank(changes, cost=0, conventions=0, is_wasteful=False):
    texts = {Text(before): after for before, after in changes.items()}
    return Fit(Candidate(cost, texts, tuple((each, 0) for each in texts)), conventions, is_wasteful).rank()


def test_a_rank_is_the_cost_with_one_for_each_edit_then_conventions_new_tokens_and_growth():
    assert rank({"a - b": "a + b * gamma", "c": "c**2"}, cost=7, conventions=3) == (9, 3, 6, 11)


def test_switching_something_off_costs_five():
    assert rank({"a - b": "a"}, cost=2, is_wasteful=True) == (8, 0, 0, -4)


def test_moved_text_and_needless_parentheses_are_not_new():
    assert rank({grouped("a - b"): f"{grouped('b')} - a"}) == (1, 0, 0, 0)


@pytest.mark.parametrize(
    ("cost", "offset", "rarity", "is_alternative"),
    [(1, 5, 0, True), (2, 5, 0, False), (2, 4, 0, False), (2, 3, 0, True), (2, 5, 1, True)],
)
def test_a_dearer_edit_is_a_rival_only_on_another_line_or_with_other_conventions(
    cost, offset, rarity, is_alternative
):
    def fit_at(cost, offset, rarity):
        return Fit(Candidate(cost, {"f": "a=1\nb=2\n"}, (("f", offset),)), rarity, False)

    assert fit_at(cost, offset, rarity).is_alternative_to(fit_at(1, 6, 0)) is is_alternative


def code(body):
    statements = body if "return" in body else f"return {body}"
    return f"def total(rewards, values, gamma):\n    note(); print('noise'); {statements}"


class Try(NamedTuple):
    """An edit that gives this body. `at` is the text where it was made, and `until` the time when it ends."""

    body: str
    priority: int = 0
    cost: int = 0
    at: tuple[str, ...] = ("return",)
    until: float = 0


class Listed:
    """A queue of given edits, which notes those that are to be edited again."""

    def __init__(self, unit, tries, clock):
        self.unit, self.tries, self.clock = unit, [*tries], clock
        self.originals = {unit: (unit.text, Scene({"rewards": Value(Kind.NUMBER)}), 0)}
        self.bodies, self.extended = {code(each.body): each.body for each in tries}, {}

    def pop(self, last):
        if not self.tries or self.tries[0].priority > last:
            return None
        body, priority, cost, places, self.clock.now = self.tries.pop(0)
        edits = tuple((self.unit, code(body).index(place)) for place in places)
        return priority, Candidate(cost, {self.unit: code(body)}, edits)

    def extend(self, candidate, priority):
        self.extended[self.body(candidate)] = priority

    def body(self, candidate):
        return self.bodies[candidate.texts[self.unit]]


@pytest.fixture
def searched(tmp_path, monkeypatch):
    """What a search yields, as bodies, and its queue. No two edits count as being on one line."""
    monkeypatch.setattr(Fit, "lines", lambda fit: fit.candidate.texts)

    def run(*tries, original=TWO_RIGHT, formulas=None, deadline=math.inf):
        clock = Clock(tick=0)  # the queue moves it, and comes to an end
        monkeypatch.setattr(search, "monotonic", clock)
        variables, [unit] = load(tmp_path / "mine.py", code(original), note=lambda: None)
        adapters = [adapter_of(variables["total"], formula) for formula in formulas or [toy()]]
        screens = [
            Screen(each, [case()], allowed(each, [case()], Report(), Wishes([], None))) for each in adapters
        ]
        queue = Listed(unit, tries, clock)
        ranked = Search(Bench([unit], {"note"}, Snapshot(None, [])), screens, queue, deadline).ranked()
        return [[*map(queue.body, each)] for _, each in zip(range(20), ranked)], queue

    return run


def fit(number):
    return f"{RIGHT} + 0 * {number}"


def test_only_an_edit_that_fits_is_found_and_nothing_is_printed(searched, capsys):
    found, _ = searched(Try("rewards"), Try("rewards[9]"), Try("not Python at all"), Try(RIGHT))
    assert found == [[RIGHT]]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("original", [RIGHT, f"{RIGHT} + 10"])
def test_code_that_already_fits_is_not_edited(searched, original):
    assert searched(Try(fit(1)), original=original)[0] == []


def test_fits_come_cheapest_first_each_with_the_rest_as_rivals(searched):
    found, _ = searched(Try(fit(2), cost=2), Try(fit(1), cost=1), Try(fit(3), cost=3))
    assert found == [[fit(1), fit(2), fit(3)], [fit(2), fit(3)], [fit(3)]]


def test_on_a_tie_the_later_edit_wins(searched):
    assert searched(Try(fit(5)), Try(fit(6)))[0][0] == [fit(6), fit(5)]


def test_an_edit_that_needs_no_convention_beats_a_shorter_one_that_does(searched):
    assert searched(Try(fit(1)), Try(f"{RIGHT} + 10"))[0][0] == [fit(1), f"{RIGHT} + 10"]


def test_the_form_that_the_table_lists_first_is_the_commoner(searched):
    assert searched(Try(f"{RIGHT} + 10"), Try(f"{RIGHT} + 20"))[0][0] == [f"{RIGHT} + 10", f"{RIGHT} + 20"]


def test_rivals_are_sought_for_one_tier_after_the_first_fit_and_then_the_search_starts_again(searched):
    found, _ = searched(Try(fit(1), 2, cost=1), Try(fit(2), 3, cost=2), Try(fit(3), 4))
    assert found == [[fit(1), fit(2)], [fit(2)], [fit(3)]]


def test_rivals_are_sought_for_half_a_second_after_the_first_fit(searched):
    times = [10, 10.499, 10.5, 10.5]
    found, _ = searched(*(Try(fit(number), cost=number, until=time) for number, time in enumerate(times)))
    assert found[0] == [fit(0), fit(1), fit(2)]


@pytest.mark.parametrize("first", ["rewards", RIGHT])
def test_no_edit_is_begun_at_the_deadline(searched, first):
    _, queue = searched(Try(first, until=2.9), Try("values", until=3), Try("gamma"), deadline=3)
    assert queue.tries == [Try("gamma")]


def test_an_edit_is_edited_again_soon_if_it_made_more_numbers_right_and_else_later(searched):
    better, as_good = f"{RIGHT} + (rewards > 3)", f"{RIGHT} + (rewards < 5)"
    _, queue = searched(Try(better, 10), Try(as_good, 20), Try("rewards", 30))
    assert queue.extended == {better: 11, as_good: 25, "rewards": 35}


def test_any_answer_is_progress_for_code_that_crashed(searched):
    assert searched(Try("rewards", 10), original="rewards[9]")[1].extended == {"rewards": 11}


def test_a_crash_a_fit_and_a_pair_are_not_edited_again(searched):
    tries = [Try("rewards[9]"), Try("not Python at all"), Try("rewards", at=("note", "return")), Try(RIGHT)]
    assert searched(*tries)[1].extended == {}


def two_readings():
    return [toy(steps=toy().steps | {"total": lambda values: -values}), toy()]


def test_an_edit_may_fit_any_reading_of_the_parameters(searched):
    found, _ = searched(Try("-values", cost=1), Try(RIGHT), formulas=two_readings())
    assert found[0] == [RIGHT, "-values"]


def test_code_that_fits_one_reading_is_not_edited(searched):
    assert searched(Try(fit(1)), original=RIGHT, formulas=two_readings())[0] == []


def test_progress_is_measured_in_the_best_reading(searched):
    better, worse = f"{RIGHT} + (rewards > 3)", f"{RIGHT} + (rewards > 1)"
    assert searched(Try(better), Try(worse), formulas=two_readings())[1].extended == {better: 1, worse: 5}


def is_wasteful(searched, edit, plain=RIGHT, **options):
    """A wasteful edit loses to a plain one that costs more, and is no rival of it."""
    found, _ = searched(edit, Try(plain, cost=3), **options)
    assert found in ([[plain], [edit.body]], [[edit.body, plain], [plain]])
    return found[0] == [plain]


@pytest.mark.parametrize(
    ("body", "at", "expected"),
    [
        (DEAD, ("x =",), True),
        (DEAD, ("return", "rewards;"), True),
        (DEAD, ("rewards;", "return"), False),
        (DEAD, ("; return",), False),
        ("y = 0.0; x = rewards; return gamma * x + values + 0 * y", ("x =",), False),
        (f"x = 0.0; return {RIGHT} + x", ("x =",), False),
        (f"x = 1.0; return {RIGHT} + (x < 0)", ("x =",), True),
        (f"{RIGHT} + max(0, -gamma)", ("-gamma",), True),
        (f"{RIGHT} + min(0, 2 * gamma + 1)", ("2 *",), True),
        (f"{RIGHT} + max(0, -gamma)", ("rewards + v",), False),
        ("min(9, gamma) * rewards + values", ("9",), False),
        (f"{RIGHT} + 0 * abs(gamma)", ("abs",), False),
    ],
)
def test_an_edit_is_wasteful_if_the_variable_that_it_last_set_has_no_effect(searched, body, at, expected):
    assert is_wasteful(searched, Try(body, at=at)) is expected


def test_an_edit_that_fits_by_ignoring_an_input_is_wasteful(searched):
    formula = toy()

    @convention(formula)
    def without_values(scaled):
        yield {"total": scaled}

    assert is_wasteful(searched, Try("gamma * rewards"), formulas=[formula])


@pytest.mark.parametrize(
    ("original", "body", "expected"),
    [("gamma", RIGHT, True), ("gamma", f"({RIGHT}).sum() / 6", False), ("rewards", RIGHT, False)],
)
def test_an_edit_that_turns_one_number_into_many_is_wasteful(searched, original, body, expected):
    loss = toy(steps=toy().steps | {"total": lambda scaled, values: (scaled + values).mean()})
    plain = f"({RIGHT}).mean()"
    assert is_wasteful(searched, Try(body), plain, original=original, formulas=[loss]) is expected


def test_after_a_wasteful_fit_the_search_goes_on_for_six_tiers_however_long_they_take(searched):
    found, _ = searched(Try(DEAD, 2, at=("x =",)), Try("values", 2, until=9), Try(fit(1), 8), Try(fit(2), 9))
    assert found == [[fit(1)], [DEAD], [fit(2)]]


def test_a_wasteful_fit_that_still_wins_has_rivals_of_both_kinds(searched):
    other = f"{DEAD} * x"
    found, _ = searched(Try(DEAD, at=("x =",)), Try(other, cost=1, at=("x =",)), Try(RIGHT, cost=9))
    assert found[0] == [DEAD, other, RIGHT]
