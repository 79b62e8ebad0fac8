import ast
import math

import pytest

from refppo.oracle.patches.edits import TIERS
from refppo.oracle.patches.sites import statements
from refppo.oracle.patches.source import Edit
from refppo.oracle.report import Difference
from refppo.oracle.scripts.mending import suspects as module
from refppo.oracle.scripts.mending.suspects import distances, stems, suspects
from tests.oracle.scripts.mending.made_up_suspects import finding, source_that_ran


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["The Surrogate is", "min"], {"the", "surr", "min"}),
        (["pg_loss"], {"loss", "poli"}),
        (["first_rew2"], {"firs", "rew", "rewa"}),
        (["discount"], {"disc", "gamm"}),
        (["r + x"], {"rewa"}),
    ],
)
def test_stems_are_three_or_four_letters_of_each_word_and_of_the_oracles_name_for_it(texts, expected):
    assert stems(*texts) == expected


def distances_to(marked, text):
    """By the first line of each statement."""
    source = source_that_ran(text)
    functions = {each.name: each for each in source.parents if isinstance(each, ast.FunctionDef)}
    listed = sorted(statements(source, functions), key=lambda each: each.node.lineno)
    lines = [source[each.node].splitlines()[0] for each in listed]
    return dict(zip(lines, distances(listed, [lines.index(marked)], functions)))


def test_each_assignment_on_the_way_adds_one_up_to_six():
    text = "a = z\nb = a\nc = b\nd = c\ne = d\nf = e\ng = f\nh = g"
    assert [*distances_to("h = g", text).values()] == [6, 6, 5, 4, 3, 2, 1, 0]


def test_both_neighbours_are_one_away_and_what_only_shares_a_target_or_comes_of_it_is_far():
    text = "c = u\na = u\nb = v\nc = w\nd = x\ne = c"
    assert [*distances_to("c = w", text).values()] == [6, 6, 1, 0, 1, 6]


@pytest.mark.parametrize(
    ("statement", "marked", "distance"),
    [
        ("self.gain[t] = a", "z = buffer.gain[t]", 1),
        ("return a", "z = method()", 1),
        ("yield a", "z = method()", 1),
        ("b = a", "z = method()", 6),
        ("b = agent.learn(a)", "z = batch", 1),
        ("b = agent.learn(a)", "z = b", 1),
        ("b = agent.learn(a)", "z = self.gain", 6),
        ("gains.append(a)", "z = gains", 1),
        ("b = gains.pop()", "z = gains", 6),
        ("shuffle(a)", "z = gains", 6),
    ],
)
def test_numbers_flow_through_fields_results_parameters_and_lists(statement, marked, distance):
    text = f"def method():\n    {statement}\ndef learn(self, batch):\n    pass\n{marked}"
    assert distances_to(marked, text)[statement] == distance


@pytest.fixture
def costs(monkeypatch):
    """Gives the file, line and cost of each suspect, where a statement has one edit, which costs nothing."""

    def edits_by_rule(statement, tier):
        return [[(0, Edit(0, 0, ""))]] if tier == 0 else []

    def costs(findings, **texts):
        listed = suspects({file: source_that_ran(text) for file, text in texts.items()}, findings)
        return [(each.file, each.statement.node.lineno, each.cost) for each in listed]

    monkeypatch.setattr(module, "edits_by_rule", edits_by_rule)
    return costs


def test_each_assignment_from_any_findings_line_costs_two_tiers_across_files(costs):
    findings = [finding(place="train:3"), finding()]
    listed = costs(findings, lib="a = u\nb = a\nc = v\nd = w", train="e = x\nf = y\ng = b")
    assert listed == [
        ("train", 3, 0),
        ("lib", 2, 2),
        ("train", 2, 2),
        ("lib", 1, 4),
        ("lib", 3, 12),
        ("lib", 4, 12),
        ("train", 1, 12),
    ]


@pytest.mark.parametrize(("line", "first"), [(1, 1), (2, 1), (3, 1), (4, 4)])
def test_a_finding_on_any_line_of_a_statement_marks_it(costs, line, first):
    listed = costs([finding(place=f"train:{line}")], train="a = f(\n    u,\n)\nb = v")
    assert [number for _, number, cost in listed if cost == 0] == [first]


def test_neighbours_are_those_in_the_text_whatever_their_depth(costs):
    listed = costs([finding(place="train:4")], train="if u:\n    a = v\nb = w\nc = x")
    assert listed == [("train", 4, 0), ("train", 3, 2), ("train", 1, 12), ("train", 2, 12)]


def test_a_call_of_the_users_own_function_is_suspected_but_printing_is_not(costs):
    text = "learn(a)\nprint(a)\nb = u\nc = batch"
    listed = costs([finding(place="train:4")], lib="def learn(batch):\n    pass", train=text)
    assert [(line, cost) for file, line, cost in listed if file == "train"] == [(4, 0), (1, 2), (3, 2)]


def test_each_word_of_a_findings_name_message_or_output_takes_a_tier_off(costs):
    findings = [finding("entropy-sign", "The bonus is lost.", difference=Difference("returns", {}, 0, 1))]
    listed = costs(findings, train="a = u\nb = entropy\nc = bonus\nd = ret\ne = self.entropy * bonus")
    assert [each[1:] for each in listed] == [(5, 10), (2, 11), (3, 11), (4, 11), (1, 12)]


def test_only_the_thirty_nearest_statements_are_edited(costs):
    listed = costs([finding(place="train:40")], train="a = u\n" * 40)
    assert [line for _, line, _ in listed] == [40, 39, *range(1, 29)]


def test_an_edit_costs_more_among_many_of_its_rule_and_less_if_it_puts_in_a_word_of_the_message(monkeypatch):
    def edits_by_rule(statement, tier):
        rules = {0: [["sum", "prod", "mean"], [], ["-max"]], len(TIERS) - 1: [["min(clip)"]]}.get(tier, [])
        return [[(3 * bool(tier), Edit(4, 7, text)) for text in texts] for texts in rules]

    monkeypatch.setattr(module, "edits_by_rule", edits_by_rule)
    findings = [finding(message="Take the min with the clip, and not the max.", place="train:1")]
    listed = suspects({"train": source_that_ran("a = max(u)")}, findings)
    assert [each.edit.text for each in listed] == ["-max", "sum", "prod", "mean", "min(clip)"]
    # The statement has a word of the message too.
    assert [each.cost + 1 for each in listed] == pytest.approx([0, *[math.log(3)] * 3, 3 - 1])
