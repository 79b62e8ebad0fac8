import pytest

from mutation.audit import unmutated_functions
from mutation.mutants import difference, make_mutants


def new_lines(source, origin):
    source += "\n"
    mutants = make_mutants("tiny.py", source, {"is_terminated", "is_truncated"})
    for mutant in mutants:
        compile(mutant.source, "tiny.py", "exec")
    chosen = [mutant for mutant in mutants if mutant.origin == origin]
    return [difference(source, mutant.source).rpartition("\n+")[2].strip() for mutant in chosen]


@pytest.mark.parametrize(
    ("line", "mutated"),
    [
        ("x = 0.99", "x = 0.9801"),
        ("x = 0.0", "x = 0.01"),
        ("x = min(a, b)", "x = max(a, b)"),
        ("x = torch.maximum(a, b)", "x = torch.minimum(a, b)"),
        ("x = a.mean()", "x = a.sum()"),
        ("x = a.sum()", "x = a.mean()"),
        ("optimizer.zero_grad()", "pass"),
        ("raise KeyError", "pass"),
        ("x = a @ b", "x = a * b"),
        ("f(gamma=gamma, gae_lambda=1)", "f(gamma=gae_lambda, gae_lambda=1)"),
        ("x = a.detach()", "x = (a)"),
        ("x = a.copy()", "x = (a)"),
        ("x = deepcopy(a)", "x = (a)"),
        ("x = reversed(a)", "x = (a)"),
        ("x = abs(a - b) * c", "x = (a - b) * c"),
        ("x = np.array(a)", "x = np.asarray(a)"),
        ("with torch.no_grad(): pass", 'with __import__("contextlib").nullcontext(): pass'),
        ("x = rng.random(3)", "x = (lambda noise: 0 * noise + noise.flat[0])(rng.random(3))"),
        ("values = clip(values, 1)", "pass"),
        ("x = [a for a in b if a]", "x = [a for a in b if (True)]"),
        ("if done: pass", "if not (done): pass"),
        ("x = a if b < c else d", "x = a if not (b < c) else d"),
        ("return a + b", "return -(a + b)"),
        ("x = f'at {a}'", "x = f'XX{a}'"),
        ("x = terminated", "x = truncated"),
        ("x = chunk.is_truncated", "x = chunk.is_terminated"),
        ("x = gamma", "x = gae_lambda"),
        ("x = old_values", "x = values"),
        ("x = values", "x = old_values"),
    ],
)
def test_each_bug_like_edit(line, mutated):
    header = "def f(terminated, truncated, gamma, gae_lambda, values, old_values) -> float:"
    assert mutated in new_lines(f"{header}\n    {line}", "bug-like")


def test_a_no_grad_decorator_is_taken_off():
    assert "@(lambda function: function)" in new_lines("@torch.no_grad()\ndef f(): pass", "bug-like")


@pytest.mark.parametrize(
    ("header", "result", "detached"),
    [
        ("value_loss() -> Tensor", "a + b", ["return (a + b).detach()"]),
        ("forward() -> tuple[Tensor, Tensor]", "a, b", ["return (a).detach(), b"]),
        ("forward() -> tuple[Tensor, Tensor]", "both(a)", []),
        ("loss() -> Tensor | None", "None", []),
        ("value_loss() -> float", "a", []),
        ("sample() -> Tensor", "a", []),
    ],
)
def test_a_detach_is_put_only_where_a_gradient_has_to_flow(header, result, detached):
    lines = new_lines(f"def {header}:\n    return {result}", "bug-like")
    assert [line for line in lines if "detach" in line] == detached


def test_an_edit_that_is_not_python_makes_no_mutant_wherever_it_lies():
    function = "# Why.\n@cached\ndef f():\n    return dict(a=1, aXX=2)\n"
    lines = new_lines(f"{function}\n{function}\n{function}", "blind spots")
    assert lines.count("return dict(a=1, aXXXX=2)") == 3
    assert "return dict(aXX=1, aXX=2)" not in lines


def test_a_name_is_not_swapped_for_one_that_does_not_exist_which_any_test_would_notice():
    assert new_lines("def f(gamma):\n    x = gamma", "bug-like") == []


@pytest.mark.parametrize(
    ("source", "mutated"),
    [
        ("LIMIT = 7", "LIMIT = 8"),
        ("class A:\n    gamma: float = 2", "gamma: float = 3"),
        ("class A:\n    size: Annotated[int, Field(ge=1)]", "size: Annotated[int, Field(ge=2)]"),
        ("class A:\n    @property\n    def f(self):\n        return a + b", "return a - b"),
        ("class A:\n    class B:\n        def f(self):\n            return a + b", "return a - b"),
        ("def f(sizes=(64, 8)): pass", "def f(sizes=(65, 8)): pass"),
        ("def f():\n    return len(a + b)", "return len(a - b)"),
    ],
)
def test_what_mutmut_passes_over_is_mutated_too(source, mutated):
    assert mutated not in new_lines(source, "mutmut")
    assert mutated in new_lines(source, "blind spots")


def test_types_and_docstrings_are_left_alone_and_a_declaration_needs_no_mutant():
    source = 'def f(a: int | None) -> "A":\n    """Words."""\n\ndef g(): ...\n'
    assert make_mutants("tiny.py", source, set()) == []
    assert list(unmutated_functions("tiny.py", source, [])) == []


def test_an_edit_lands_in_the_right_place_after_text_that_is_not_ascii():
    assert "x = ['é²', a - b]" in new_lines("def f():\n    x = ['é²', a + b]", "mutmut")
