import pytest

from refppo.oracle.patches import insertions as rules
from tests.oracle.patches.made_up_lines import offered


@pytest.mark.parametrize(
    ("rule", "library", "expression", "repair"),
    [
        (rules.usually_wrapped, "numpy", "new - old", "np.exp(new - old)"),
        (rules.usually_wrapped, "jax", "new - old", "jnp.exp(new - old)"),
        (rules.usually_wrapped, "numpy", "values - returns", "(values - returns) ** 2"),
        (rules.usually_wrapped, "numpy", "returns", "returns[::-1]"),
        (rules.wrapped, "torch", "std", "th.log(std)"),
        (rules.wrapped, "numpy", "std", "std + 1e-8"),
        (rules.wrapped, "numpy", "values", "values.copy()"),
        (rules.wrapped, "torch", "returns", "returns.detach()"),
        (rules.wrapped, "jax", "returns", "jax.lax.stop_gradient(returns)"),
        (rules.rarely_wrapped, "numpy", "adv", "adv - adv.mean()"),
    ],
)
def test_a_forgotten_operation_is_put_in_with_the_files_name_for_its_library(
    rule, library, expression, repair
):
    assert f"y = {repair}" in offered(rule, f"y = {expression}", expression, library=library)


def test_an_array_is_not_given_another_librarys_method():
    assert "y = returns.detach()" not in offered(rules.wrapped, "y = returns")


@pytest.mark.parametrize("rule", [rules.usually_wrapped, rules.wrapped, rules.rarely_wrapped])
def test_constants_indices_and_targets_are_not_wrapped(rule):
    assert offered(rule, "values[t] = 0.5") == []


def test_an_array_is_given_an_index_that_is_used_nearby():
    assert "adv[t] = rewards[t]" in offered(rules.rarely_wrapped, "adv[t] = rewards")


@pytest.mark.parametrize("repair", ["(new - old) ** 2", "np.sqrt(new - old)", "(new - old).copy()"])
def test_one_operation_takes_the_place_of_another(repair):
    assert f"y = {repair}" in offered(rules.rewrapped, "y = np.abs(new - old)", "np.abs(new - old)")


@pytest.mark.parametrize("line", ["y = np.exp(2.0)", "y = t + n"])
def test_an_operation_on_a_constant_or_an_index_is_not_replaced(line):
    assert offered(rules.rewrapped, line) == []


def test_a_whole_product_is_masked_by_a_flag_or_its_complement():
    assert offered(rules.masked, "y = gamma * last", atoms="lam done t") == [
        "y = gamma * last * done",
        "y = gamma * last * (1 - done)",
    ]


def test_a_flag_is_joined_to_another():
    assert offered(rules.masked, "y = gae * done", "done", "cut") == [
        "y = gae * (done | cut)",
        "y = gae * (done & cut)",
        "y = gae * (done or cut)",
        "y = gae * (done & ~cut)",
        "y = gae * (done and not cut)",
    ]


def test_a_setting_scales_a_whole_term():
    assert offered(rules.scaled, "y = delta + lam * gae", atoms="gamma values t done") == [
        "y = gamma * (delta + lam * gae)",
        "y = gamma * delta + lam * gae",
        "y = delta + gamma * lam * gae",
    ]
    assert offered(rules.scaled, "y = gae / lam", atoms="gamma") == ["y = gamma * gae / lam"]


def test_a_clips_bounds_become_a_range_around_one_or_zero():
    assert offered(rules.other_bounds, "y = np.clip(ratio, 0, 2) * adv", atoms="eps values") == [
        "y = np.clip(ratio, 1 - eps, 1 + eps) * adv",
        "y = np.clip(ratio, -eps, eps) * adv",
    ]
    assert "y = ratio.clamp(-eps, eps)" in offered(rules.other_bounds, "y = ratio.clamp(0, 2)", atoms="eps")


@pytest.mark.parametrize("line", ["y = ratio.clamp(0)", "y = np.where(mask, 0, 2)"])
def test_only_a_clip_with_two_bounds_is_given_others(line):
    assert offered(rules.other_bounds, line, atoms="eps") == []


def test_a_variable_keeps_its_value_where_a_mask_is_zero():
    assert offered(rules.blended, "gae = delta + last", atoms="gamma mask") == [
        "gae = mask * (delta + last) + (1 - mask) * gae",
        "gae = delta + last + (1 - mask) * gae",
        "gae = np.where(mask, delta + last, gae)",
    ]


def test_a_variable_is_put_in_as_a_factor_or_a_term_but_a_flag_is_not():
    assert offered(rules.with_term, "y = adv", atoms="std done") == [
        "y = std * adv",
        "y = adv / std",
        "y = adv + std",
        "y = adv - std",
    ]


def test_a_factor_gets_only_a_term_and_a_term_only_a_factor():
    assert offered(rules.with_term, "y = ratio * adv", "adv", "std") == [
        "y = ratio * (adv + std)",
        "y = ratio * (adv - std)",
    ]
    assert offered(rules.with_term, "y = new - old", "old", "std") == [
        "y = new - std * old",
        "y = new - old / std",
    ]


def test_an_index_is_combined_only_with_another():
    assert "y = values[t + n]" in offered(rules.with_term, "y = values[t]", "t", "n")
    assert offered(rules.with_term, "y = values[t]", "t", "gamma") == []
    assert offered(rules.with_term, "y = values[t]", "values", "n gamma") == []


def test_a_mask_selects_from_an_array():
    assert offered(rules.bounded, "y = adv", atoms="mask") == [
        "y = np.where(mask, adv, 0)",
        "y = np.where(mask, 0, adv)",
        "y = np.where(mask, adv, -1e9)",
        "y = adv[mask]",
        "y = adv.sum() / mask.sum()",
    ]


def test_an_array_is_bounded_by_another_or_clipped_by_a_setting():
    assert offered(rules.bounded, "y = new", atoms="eps old t") == [
        "y = np.minimum(new, old)",
        "y = np.maximum(new, old)",
        "y = np.clip(new, 1 - eps, 1 + eps)",
        "y = np.clip(new, -eps, eps)",
    ]


@pytest.mark.parametrize("rule", [rules.masked, rules.bounded])
def test_a_constant_is_neither_masked_nor_bounded(rule):
    assert offered(rule, "y = 0.5", atoms="mask old eps") == []
