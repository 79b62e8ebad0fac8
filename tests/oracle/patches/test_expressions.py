import pytest

from refppo.oracle.patches import expressions as rules
from tests.oracle.patches.made_up_lines import offered


def test_an_operator_gives_way_to_its_relatives_one_at_a_time():
    assert offered(rules.opposite_operator, "y = gae - (rewards - values)") == [
        "y = gae + (rewards - values)",
        "y = gae - (rewards + values)",
    ]
    assert offered(rules.opposite_operator, "y = done and cut and t == n") == [
        "y = done or cut and t == n",
        "y = done and cut or t == n",
        "y = done and cut and t != n",
    ]


def test_an_operator_has_the_relatives_of_each_of_its_families():
    assert offered(rules.opposite_operator, "y = t/n") == ["y = t*n", "y = t//n"]


def test_a_power_is_put_in_or_taken_out_only_as_a_square():
    assert offered(rules.power, "y = (new - old) * 2") == ["y = (new - old) ** 2"]
    assert offered(rules.power, "y = std ** 2.0") == ["y = std * 2", "y = std ** 2"]
    assert offered(rules.power, "y = t * n") == offered(rules.power, "y = 1\nstd * 2", line=2) == []


def test_an_exponent_changes_its_sign():
    assert offered(rules.other_exponent, "y = std + 1e8 - 2.5e-3") == [
        "y = std + 1e-8 - 2.5e-3",
        "y = std + 1e8 - 2.5e3",
    ]


def test_an_epsilon_that_is_added_is_never_taken_out():
    assert offered(rules.unwrapped, "y = std + 1e-8") == []
    assert (
        offered(rules.unwrapped, "y = std + 0.5") == offered(rules.unwrapped, "y = std * 1e-8") == ["y = std"]
    )


def test_an_operator_in_a_comment_is_left_alone():
    assert offered(rules.opposite_operator, "y = (rewards  # r + v and so on\n  - values)") == [
        "y = (rewards  # r + v and so on\n  + values)"
    ]


def test_any_arithmetic_may_replace_an_operator_and_its_operands_stay_whole():
    assert offered(rules.other_operator, "y = gamma * lam + gae", "gamma * lam + gae") == [
        "y = gamma * lam - gae",
        "y = gamma * lam * gae",
        "y = gamma * lam / gae",
    ]
    assert "y = (new - old) / std" in offered(rules.other_operator, "y = new - old - std")


@pytest.mark.parametrize("rule", [rules.opposite_operator, rules.other_operator, rules.moved])
def test_an_expression_whose_result_is_dropped_keeps_its_operator(rule):
    assert offered(rule, "np.exp(new) - old") == []


def test_a_function_gives_way_to_its_relatives():
    assert offered(rules.other_function, "y = adv.var()") == ["y = adv.std()"]
    assert offered(rules.other_function, "y = any(dones)") == ["y = all(dones)"]
    assert offered(rules.other_function, "y = Categorical(probs=scores)") == [
        "y = Categorical(logits=scores)"
    ]


def test_a_variable_with_the_name_of_a_function_is_left_alone():
    assert offered(rules.other_function, "y = f(adv / std, scale=gamma, **options)") == []


def test_a_reduction_gives_way_to_another_only_as_a_keyword():
    assert offered(rules.other_function, "y = f(values, reduction='sum')") == [
        "y = f(values, reduction='mean')",
        "y = f(values, reduction='none')",
    ]
    assert offered(rules.other_function, "label = 'sum'") == []


def test_an_object_that_is_read_gives_way_to_another_of_its_class():
    assert offered(rules.other_object, "y = old_pi.entropy()") == ["y = pi.entropy()"]
    assert offered(rules.other_object, "pi = critic(scores)") == []


def test_a_number_gives_way_to_the_usual_ones_together_with_its_sign():
    repairs = offered(rules.other_constant, "y = -3.0 * adv")
    assert {"y = 0 * adv", "y = 0.5 * adv", "y = -1e9 * adv"} <= {*repairs}
    assert repairs == offered(rules.other_constant, "y = 3.0 * adv")


def test_a_truth_value_gives_way_only_to_the_other():
    assert offered(rules.other_constant, "y = adv.std(unbiased=True)") == ["y = adv.std(unbiased=False)"]
    assert offered(rules.other_constant, "y = False") == ["y = True"]


def test_a_slice_gives_way_to_the_usual_ones():
    assert offered(rules.other_constant, "y = values[:-1]", ":-1") == [
        "y = values[:]",
        "y = values[1:]",
        "y = values[::-1]",
    ]


def test_text_none_and_variables_are_not_constants_to_change():
    assert offered(rules.other_constant, "y = f(-adv, None, mode='fast')") == []


def test_an_index_may_be_off_by_one():
    assert offered(rules.off_by_one, "y = values[t]") == ["y = values[t + 1]", "y = values[t - 1]"]
    assert offered(rules.off_by_one, "y = values[-12]", "-12") == ["y = values[-11]", "y = values[-13]"]


def test_in_a_sum_only_a_written_number_is_off_by_one():
    assert offered(rules.off_by_one, "y = values[t + 2]", "2") == ["y = values[t + 3]", "y = values[t + 1]"]
    assert offered(rules.off_by_one, "y = values[t + 2]", "t") == []
    assert offered(rules.off_by_one, "y = values[n - t]", "t") == []


@pytest.mark.parametrize("whole", ["range(n)", "values.shape"])
def test_one_is_not_added_to_a_range_or_a_shape(whole):
    assert offered(rules.off_by_one, f"y = {whole}", whole) == []


@pytest.mark.parametrize(
    ("line", "repair"),
    [
        ("y = np.exp(old - new) + 1", "y = np.exp(new - old) + 1"),
        ("y = f(old, size=new)", "y = f(new, size=old)"),
        ("y = (old + 1).div(new)", "y = new.div(old + 1)"),
        ("y = last if done else 0", "y = 0 if done else last"),
        ("adv, returns = f()", "returns, adv = f()"),
        ("y = [old, None, new]", "y = [new, None, old]"),
        ("y = gamma * old / new", "y = new / (gamma * old)"),
    ],
)
def test_two_parts_change_places_where_their_order_matters(line, repair):
    assert offered(rules.swapped, line) == [repair]


def test_a_sign_is_put_before_a_whole_product():
    assert offered(rules.negated, "loss = ratio * adv") == ["loss = -(ratio * adv)"]
    assert offered(rules.negated, "y = values[t]") == ["y = -values[t]"]


def test_no_sign_is_put_where_the_opposite_operator_would_do():
    assert offered(rules.negated, "y = loss + gae") == ["y = -(loss + gae)", "y = -loss + gae"]
    assert offered(rules.negated, "y = loss - gae") == ["y = -(loss - gae)"]


def test_a_flag_is_reversed_as_a_number_and_in_a_condition_as_a_truth_value():
    assert offered(rules.negated, "y = done") == ["y = 1 - done", "y = done == 0"]
    assert offered(rules.negated, "y = 0 if done else 1", "done")[-1] == "y = 0 if not done else 1"
    assert offered(rules.negated, "y = done or cut", "done")[-1] == "y = not done or cut"


def test_a_loop_may_run_backwards():
    assert offered(rules.reversed_loop, "for t in range(n):\n  pass") == [
        "for t in reversed(range(n)):\n  pass",
        "for t in reversed(list(range(n))):\n  pass",
    ]


def test_one_of_the_arrays_in_a_zip_may_run_backwards():
    assert offered(rules.reversed_loop, "y = zip(names, dones)") == [
        "y = zip(names, reversed(dones))",
        "y = zip(names, reversed(list(dones)))",
    ]


def test_an_operation_is_taken_out_but_never_down_to_a_constant():
    assert offered(rules.unwrapped, "y = 2 * adv.detach()") == ["y = adv.detach()", "y = 2 * adv"]


@pytest.mark.parametrize(
    ("line", "repairs"),
    [
        ("y = f(adv, 1, 1)", ["y = f(1, 1)", "y = f(adv, 1)", "y = f(adv, 1)"]),
        ("y = adv.norm(axis=0)", ["y = adv.norm()"]),
        ("y = f(name, reduction='sum')", ["y = f(name)"]),
        ("y = f(name, dtype=int)", ["y = f(name)"]),
        ("y = f(name, device=device)", []),
        ("y = np.exp(adv)", []),
        ("y = exp(adv)", []),
        ("adv.clamp_(0, 1)", []),
    ],
)
def test_a_call_loses_one_number_or_option_if_it_has_something_left_to_work_on(line, repairs):
    assert offered(rules.other_arguments, line) == repairs


@pytest.mark.parametrize(
    ("line", "library", "repair"),
    [
        ("y = scores.mean()", "numpy", "y = scores.mean(axis=-1)"),
        ("y = scores.sum()", "numpy", "y = scores.sum(axis=-1, keepdims=True)"),
        ("y = scores.sum()", "torch", "y = scores.sum(dim=-1, keepdim=True)"),
        ("y = adv.std()", "numpy", "y = adv.std(ddof=1)"),
        ("y = adv.std()", "torch", "y = adv.std(unbiased=False)"),
        ("y = lax.scan(f, gae, rewards)", "jax", "y = lax.scan(f, gae, rewards, reverse=True)"),
        ("y = F.mse_loss(new, old)", "torch", 'y = F.mse_loss(new, old, reduction="none")'),
        ("y = rng.choice(n, n)", "numpy", "y = rng.choice(n, n, replace=False)"),
        ("y = np.zeros(n)", "numpy", "y = np.zeros(n, dtype=float)"),
    ],
)
def test_a_call_gains_a_keyword_in_its_librarys_spelling(line, library, repair):
    assert repair in offered(rules.other_arguments, line, library=library)


def test_a_function_of_a_difference_may_be_meant_for_one_term():
    assert {*offered(rules.moved, "y = np.exp(new - old)")} == {
        "y = np.exp(new) - old",
        "y = new - np.exp(old)",
    }


def test_a_function_of_one_term_may_be_meant_for_the_difference():
    assert {*offered(rules.moved, "y = np.exp(new) - old")} == {"y = np.exp(new - old)"}


def test_an_operation_moves_in_or_out_past_several_others():
    line = "y = abs(exp(log(adv)))"
    assert {*offered(rules.moved, line, "abs(exp(log(adv)))")} == {
        "y = exp(abs(log(adv)))",
        "y = exp(log(abs(adv)))",
        "y = log(abs(exp(adv)))",
    }


def test_an_operation_does_not_move_onto_an_index():
    assert offered(rules.moved, "y = np.exp(values[t])", "np.exp(values[t])") == ["y = np.exp(values)[t]"]


def test_a_factor_goes_into_both_arguments_of_a_call():
    assert offered(rules.distributed, "y = np.minimum(ratio, 1 + eps) * adv") == [
        "y = np.minimum(ratio * adv, (1 + eps) * adv)"
    ]
    assert offered(rules.distributed, "y = np.clip(ratio, 0, 2) * np.exp(adv)") == []


def test_a_quotient_of_exps_becomes_the_exp_of_a_difference():
    assert offered(rules.merged, "y = np.exp(new) / np.exp(old + eps)") == ["y = np.exp(new - (old + eps))"]
    assert offered(rules.merged, "y = new.exp() / old.exp()") == ["y = (new - old).exp()"]


@pytest.mark.parametrize("line", ["y = np.exp(new) / np.log(old)", "y = np.log(new) / np.log(old)"])
def test_other_functions_are_not_merged(line):
    assert offered(rules.merged, line) == []


def test_a_variable_gives_way_to_one_of_its_kind_and_rank():
    assert offered(rules.other_variable, "y = f(old)", atoms="gamma new dones scores t") == ["y = f(new)"]


def test_a_number_gives_way_to_any_scalar():
    assert offered(rules.other_variable, "y = f(0.9, None)", atoms="gamma new t") == [
        "y = f(gamma, None)",
        "y = f(t, None)",
    ]


def test_a_slice_gives_way_to_an_array():
    assert offered(rules.other_variable, "y = adv[:]", ":", "gamma mask") == ["y = adv[mask]"]


def test_any_variable_may_stand_for_numbers_but_an_index_only_for_an_index():
    assert offered(rules.any_variable, "y = old", atoms="gamma t mask") == ["y = gamma", "y = mask"]
    assert offered(rules.any_variable, "y = n", atoms="gamma t") == ["y = gamma", "y = t"]


def test_a_variable_or_a_call_gives_way_to_a_constant():
    repairs = ["y = 0 + 2", "y = 1 + 2", "y = 1e-8 + 2"]
    assert offered(rules.constant_for_variable, "y = last + 2") == repairs
    assert offered(rules.constant_for_variable, "y = f() + 2") == repairs


def test_a_repeat_may_become_either_of_the_other_ways_to_spread_an_array():
    assert offered(rules.other_function, "y = values.repeat(n)") == [
        "y = values.repeat_interleave(n)",
        "y = values.tile(n)",
    ]
