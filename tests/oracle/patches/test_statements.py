import pytest

from refppo.oracle.patches import statements as rules
from refppo.oracle.patches.source import tidy
from tests.oracle.patches.made_up_lines import statement_of


def edited(rule, text, line=1):
    edits = [*rule(statement_of(text, line))]
    assert all(0 <= edit.start <= edit.end <= len(text) for edit in edits)
    return [each for edit in edits if (each := tidy(edit.apply(text))) != text]


@pytest.fixture(
    params=[
        ("\n", "  ", "\n"),
        ("\r\n", "\t", "\r\n"),
        ("\r", "  ", "\r"),
        ("\n", "\t", ""),
        ("\r\n", "  ", ""),
    ],
    ids=["unix", "windows with tabs", "old mac", "unended with tabs", "unended windows"],
)
def written(request):
    """Joins lines in one of several styles. Two spaces at the start of a line are one level."""
    ending, level, last = request.param

    def indented(line):
        return level * ((len(line) - len(line.lstrip())) // 2) + line.lstrip()

    return lambda *lines: ending.join(map(indented, lines)) + last


def test_an_assignment_may_be_meant_to_accumulate():
    assert edited(rules.other_assignment, "n = 3\ngae = f(axis=0)", 2) == [
        "n = 3\ngae += f(axis=0)",
        "n = 3\ngae -= f(axis=0)",
        "n = 3\ngae *= f(axis=0)",
    ]


def test_only_the_last_sign_of_a_chain_changes():
    edit, *_ = rules.other_assignment(statement_of("a = b = gae = 0"))
    assert edit[:2] == (len("a = b = gae "), len("a = b = gae ="))


def test_an_update_in_place_may_be_meant_to_replace_or_to_make_a_new_array():
    assert edited(rules.other_assignment, "adv -= values + last  # centre") == [
        "adv = values + last  # centre",
        "adv += values + last  # centre",
        "adv *= values + last  # centre",
        "adv = adv - (values + last)  # centre",
    ]
    assert edited(rules.other_assignment, "t %= n")[-1] == "t = t % n"


@pytest.mark.parametrize("text", ["name = gae", "return gae"])
def test_only_an_assignment_to_numbers_changes_its_sign(text):
    assert edited(rules.other_assignment, text) == []


@pytest.mark.parametrize("line", [1, 2, 3])
def test_a_removed_statement_takes_its_own_line_and_no_other(written, line):
    lines = ["gae = 0", "gae += X", "loss.backward()"]
    assert edited(rules.removed, written(*lines), line) == [written(*lines[: line - 1], *lines[line:])]


def test_the_comment_of_a_removed_statement_stays(written):
    text = written("while n:", "  t = 0", "  gae = f(", "    0)  # reset")
    assert edited(rules.removed, text, 3) == [written("while n:", "  t = 0", "  # reset")]


def test_a_blank_line_before_a_removed_statement_stays():
    assert edited(rules.removed, "t = 0\n\ngae = 0", 3) == ["t = 0\n"]


@pytest.mark.parametrize("statement", ["break", "continue", "gae: float = 0"])
def test_the_only_statement_of_a_block_gives_way_to_pass(statement):
    text = "while n:\n  t = 0\n  t = 1\nelse:\n  {}  # end"
    assert edited(rules.removed, text.format(statement), 5) == [text.format("pass")]


def test_a_statement_that_shares_its_line_gives_way_to_pass():
    assert edited(rules.removed, "n = 1\nt = 0; gae = 0\nn = 2", 2) == ["n = 1\nt = 0; pass\nn = 2"]
    assert edited(rules.removed, "gae = f(\n  0); t = 0") == ["pass; t = 0"]


def test_a_branch_is_removed_unless_it_has_an_else(written):
    assert edited(rules.removed, written("if done:", "  gae = 0", "t = 0")) == [written("t = 0")]
    assert edited(rules.removed, written("if done:", "  gae = 0", "else:", "  t = 0")) == []


@pytest.mark.parametrize("text", ["return gae", "while n:\n  gae = 0"])
def test_a_return_or_a_loop_is_not_removed(text):
    assert edited(rules.removed, text) == []


def test_a_body_comes_out_of_no_grad_with_all_its_comments(written):
    text = written(
        "def f():",
        "  with th.no_grad():  # see #2",
        "    # the critic",
        "    values = g(",
        "      scores)  # a row",
        "",
        "# old = 0",
        "    if done:",
        "      gae = 0",
    )
    assert edited(rules.with_gradients, text, 2) == [
        written(
            "def f():",
            "  # see #2",
            "  # the critic",
            "  values = g(",
            "    scores)  # a row",
            "",
            "# old = 0",
            "  if done:",
            "    gae = 0",
        )
    ]


def test_no_grad_leaves_no_line_behind(written):
    text = written("with no_grad():", "  gae = 0", "t = 0")
    assert edited(rules.with_gradients, text) == [written("gae = 0", "t = 0")]


def test_a_body_on_the_line_of_no_grad_comes_out_too():
    text = "t = 0\nwith no_grad(): gae = f(\n  0)  # reset"
    statement = statement_of(text, 2)
    statement.node = statement.source.parents[statement.node]
    assert [edit.apply(text) for edit in rules.with_gradients(statement)] == [
        "t = 0\ngae = f(\n  0)  # reset"
    ]


@pytest.mark.parametrize("header", ["with lock:", "with no_grad(), lock:", "if no_grad():"])
def test_a_body_stays_in_any_other_block(header):
    assert edited(rules.with_gradients, f"{header}\n  gae = 0") == []


def test_a_statement_goes_past_each_neighbour_with_its_comment(written):
    a, b, c, d = "t = 0", "gae = 0  # reset", "n = 1", "last = X"
    text = written(a, b, c, d)
    assert edited(rules.relocated, text, 2) == [written(b, a, c, d), written(a, c, b, d), written(a, c, d, b)]
    assert edited(rules.relocated, text, 4) == [written(d, a, b, c), written(a, d, b, c), written(a, b, d, c)]


def test_a_statement_goes_to_the_end_of_an_earlier_loop(written):
    loop = ["while n:", "  t = 0", "  t = 1", "  t = f(", "    2)"]
    assert edited(rules.relocated, written(*loop, "gae = f(", "", "  0)"), 6) == [
        written("gae = f(", "", "  0)", *loop),
        written(*loop, "  gae = f(", "", "    0)"),
    ]


def test_a_statement_goes_to_the_start_of_a_later_branch(written):
    assert edited(rules.relocated, written("gae = 0", "if done:", "  t = 0", "  t = 1")) == [
        written("if done:", "  t = 0", "  t = 1", "gae = 0"),
        written("if done:", "  gae = 0", "  t = 0", "  t = 1"),
    ]


@pytest.mark.parametrize("header", ["for t in steps:", "if done:", "with lock:"])
def test_a_statement_leaves_its_block_at_either_end(written, header):
    assert edited(rules.relocated, written(header, "  gae = 0  # reset"), 2) == [
        written(header, "  pass", "gae = 0  # reset"),
        written("gae = 0  # reset", header, "  pass"),
    ]


@pytest.mark.parametrize("body", ["gae = 0", "t = 0; gae = 0", "return gae\n  t = 0"])
def test_nothing_leaves_a_function_and_neither_a_return_nor_part_of_a_line_moves(body):
    assert edited(rules.relocated, f"def f():\n  {body}", 2) == []


def test_each_line_keeps_its_own_ending_in_a_file_that_mixes_them():
    text = "t = 0\ngae = 0\r\nn = 1\n"
    assert edited(rules.removed, text, 2) == ["t = 0\nn = 1\n"]
    assert edited(rules.relocated, text, 2) == ["gae = 0\r\nt = 0\nn = 1\n", "t = 0\nn = 1\ngae = 0\r\n"]
    assert edited(rules.zeroed, "t = 0\nloss.backward()\r\nopt.step()\n", 2) == [
        "t = 0\nopt.zero_grad()\r\nloss.backward()\r\nopt.step()\n"
    ]


def test_what_a_loop_only_reads_is_set_at_the_end_of_each_pass(written):
    loop = ["for t in steps:", "  t = 0", "  t = 1", "  gae = f(", "    last)  # next"]
    assert edited(rules.carried, written(*loop, "f()"), 4) == [
        written(*loop, f"  last = {name}", "f()") for name in ("gae", "last", "t")
    ]
    assert edited(rules.carried, written(*loop), 2) == []


def test_a_field_that_a_method_only_reads_is_set_at_its_end():
    method = "def f(self):\n  self.total = self.last + gae"
    assert edited(rules.carried, method, 2) == [
        f"{method}\n  self.last = {name}" for name in ("gae", "self.last", "self.total")
    ]


def test_nothing_is_set_at_the_end_of_a_branch():
    assert edited(rules.carried, "if done:\n  gae = self.last", 2) == []


def test_the_dropped_result_of_a_call_that_has_no_effect_is_kept():
    assert edited(rules.kept, "ratio.clamp(0, 2)  # PPO") == ["ratio = ratio.clamp(0, 2)  # PPO"]


@pytest.mark.parametrize("text", ["ratio.clamp_(0, 2)", "y = ratio.clamp(0, 2)"])
def test_a_result_that_is_not_lost_is_left_alone(text):
    assert edited(rules.kept, text) == []


def test_each_optimiser_may_be_cleared_before_a_backward_pass(written):
    rest = ["  loss.backward()  # both", "  opt.step()", "  self.opt.step(closure=f)"]
    assert edited(rules.zeroed, written("while n:", *rest), 2) == [
        written("while n:", "  opt.zero_grad()", *rest),
        written("while n:", "  self.opt.zero_grad()", *rest),
    ]


def test_an_unended_last_line_that_moves_up_ends_like_the_one_before_it():
    text = "t = 0\nn = 0\nn = 1\r\ngae = 0"
    assert edited(rules.relocated, text, 4)[0] == "gae = 0\r\nt = 0\nn = 0\nn = 1"


def test_a_text_with_no_line_ending_is_given_the_usual_one():
    text = "opt.step(); loss.backward()"
    assert edited(rules.zeroed, text) == [f"opt.zero_grad()\n{text}"]


@pytest.mark.parametrize(
    "text",
    [
        "loss.backward()\nenv.step(t)\nstep()\nenv.reset()",
        "y = loss.backward()\nopt.step()",
        "adv.sort()\nopt.step()",
    ],
    ids=["no optimiser", "assigned", "no backward pass"],
)
def test_nothing_is_cleared_without_a_backward_pass_and_an_optimiser(text):
    assert edited(rules.zeroed, text) == []
