from dataclasses import replace

import numpy as np
import pytest
import torch

from refppo.oracle.formula import TABLE
from refppo.oracle.formulas.minibatches import MINIBATCHES
from refppo.oracle.update.simulation import first_step, step
from refppo.oracle.update.stages import plan
from refppo.oracle.update.step import CATEGORICAL, Found, Part
from refppo.oracle.update.variants import EPOCH, PLACES
from tests.oracle.helpers import names
from tests.oracle.update.helpers import table, through, up_to
from tests.oracle.update.strangers import CASES, LITERALS, QUIRKS, Stranger

OURS = [variant for variant in TABLE if variant.change in PLACES]
# These are found only together with the actor's conventions, which takes a whole check.
ROWS = [(title, row) for title, rows in QUIRKS.items() for row in rows if "through " not in row]


def test_every_variant_of_the_update_has_a_stranger_and_is_listed_under_the_check():
    assert {variant.name for variant in OURS} - {
        name for _, row in ROWS for name in Stranger(row).quirks
    } == {
        "fixed-std",  # the tutorials have these two
        "standardized-returns",
    }
    assert all("check_update" in TABLE[variant] for variant in OURS)
    assert not set(OURS) & set(MINIBATCHES.variants)


@pytest.mark.parametrize(
    ("title", "quirks"), [row for row in ROWS if {each.name for each in OURS} & set(Stranger(row[1]).quirks)]
)
@pytest.mark.usefixtures("short_table")
def test_each_variant_of_the_update_gives_the_numbers_of_torch_code_that_has_it(title, quirks):
    assert sorted(names(up_to(title, quirks))) == sorted(Stranger(quirks).quirks)


@pytest.mark.parametrize(
    ("quirks", "titles"),
    [
        ("fixed-clip-range:0.1", ["clip_fraction", "epochs", "adam"]),
        ("value-clip-only fixed-clip-range:0.1", ["value_loss"]),
        ("standardized-with-epsilon:1e-3", ["epochs"]),
        ("adam-epsilon:1e-5", ["adam_step", "adam"]),
        ("adam-epsilon-uncorrected", ["adam_step", "adam"]),
    ],
)
@pytest.mark.usefixtures("short_table")
def test_a_number_that_an_early_stage_may_miss_is_looked_for_in_later_ones(quirks, titles):
    for title in titles:
        assert sorted(names(through(title, quirks))) == sorted(Stranger(quirks).quirks)


@pytest.mark.parametrize(
    "quirks", ["fresh-baseline minibatch-scope baseline-each-minibatch one-sample-skipped"]
)
@pytest.mark.usefixtures("short_table")
def test_a_baseline_that_two_standardised_samples_hide_shows_in_a_lone_one(quirks):
    assert names(through("policy_loss minibatches remainder", quirks)) == quirks.split()


@pytest.mark.parametrize(
    ("quirk", "setting", "title"),
    [
        ("fixed-value-coef:0.5", "value_coef", "value_loss"),
        ("fixed-clip-range:0.1", "clip_range", "policy_loss"),
        ("no-entropy-bonus:0", "entropy_coef", "entropy"),
        ("fixed-entropy-coef:0.01", "entropy_coef", "entropy"),
        ("no-gradient-clipping:inf", "max_grad_norm", "gradient_clipping"),
        ("fixed-max-grad-norm:0.5", "max_grad_norm", "gradient_clipping"),
        ("no-minibatches:16", "minibatch_size", "minibatches"),
    ],
)
def test_a_setting_that_is_read_and_then_ignored_is_no_literal(quirk, setting, title, monkeypatch):
    monkeypatch.setattr("refppo.oracle.update.stages.MOST_VARIANTS", 1)  # a long search would fail too

    def reading(case):
        getattr(case, setting)
        return Stranger(quirk, ["weights"])(case)

    assert not through(title, reading).ok


@pytest.mark.parametrize(("returned", "ok"), [((), True), (("log_std",), False)])
def test_a_std_may_be_a_literal_only_if_the_adapter_returns_none(returned, ok, monkeypatch):
    monkeypatch.setattr("refppo.oracle.update.stages.MOST_VARIANTS", 1)

    def with_std_one(case):
        ignoring = replace(case, weights=case.weights | {"log_std": np.zeros(3, np.float32)})
        weights = Stranger()(ignoring)["weights"]
        del weights["log_std"]
        return {"weights": weights | {name: case.weights[name] for name in returned}}

    with_std_one.policy = "gaussian"
    assert through("log_std policy_loss", with_std_one).ok is ok


def test_the_manual_gives_the_usual_values_of_each_fitted_number():
    theirs = {name: [float(value) for value in values.split(",")] for name, values in table("Fitted")}
    ours = {
        variant.free: variant.usual
        for variant in OURS
        if variant.free and {*TABLE[variant]} <= {"check_update", "adam"}
    }
    assert theirs == {name: pytest.approx(list(usual), rel=1e-3, abs=0) for name, usual in ours.items()}


@pytest.mark.parametrize(
    ("quirk", "cuts", "used"),
    [("remainder-merged", [3, 6], 10), ("remainder-filled", [3, 6, 9], 12), ("no-minibatches", [], 10)],
)
def test_ten_samples_in_threes(quirk, cuts, used):
    sizes = {"batch_size": 10, "minibatch_size": 3}
    epoch = Part(EPOCH, tuple(form for form in EPOCH.forms(sizes) if form.variant.name == quirk), sizes)
    assert (list(epoch("cuts")), epoch("samples_used")) == (cuts, used)


def test_every_variant_of_a_step_or_of_the_minibatches_is_shown_in_stages_that_exist():
    titles = {stage.title for stage in plan([])}
    for variant in {*CATEGORICAL.variants, *EPOCH.variants} - set(MINIBATCHES.variants):
        assert set() < set(PLACES[variant.change].stages) <= titles, variant.name


def test_a_literal_is_looked_for_only_if_its_own_setting_was_never_read():
    assert {each.name: PLACES[each.change].unread for each in OURS if PLACES[each.change].unread} == {
        name: {setting} for name, setting in (LITERALS | {"fixed-std": "log_std"}).items()
    }


def steps_with(name, case, rows, value=None):
    """The step on these rows in each form of the variant."""
    forms = [form for form in first_step(case, Found()).forms() if form.variant.name == name]
    return [step(case, Found((form,)), rows, {}) for form in forms if form.value == value]


def test_a_fixed_std_scores_the_new_actions_and_perhaps_the_old_ones_too():
    case = CASES["gaussian"]["plain"]

    def scored(weights):
        means = case.observations @ weights["actor_weight"].T + weights["actor_bias"]
        normal = torch.distributions.Normal(torch.tensor(means), 0.5)
        return pytest.approx(normal.log_prob(torch.tensor(case.actions)).sum(dim=1).numpy(), abs=1e-4)

    stored, rescored = steps_with("fixed-std", case, np.arange(16), 0.5)
    assert stored("log_probs") == scored(case.weights)
    assert stored("old_log_probs") == pytest.approx(case.old_log_probs)
    assert rescored("log_probs") == scored(case.weights)
    assert rescored("old_log_probs") == scored(case.old_weights)


@pytest.mark.parametrize(("form", "ddof"), [(0, 0), (-1, 1)])
def test_returns_are_standardised_over_the_whole_batch_and_the_advantages_follow(form, ddof):
    case, rows = CASES["categorical"]["plain"], np.array([5, 2])
    returns = (case.returns - case.returns.mean()) / case.returns.std(ddof=ddof)
    ours = steps_with("standardized-returns", case, rows)[form]
    assert ours("returns") == pytest.approx(returns[rows], abs=1e-5)
    assert ours("all_advantages") == pytest.approx(returns - case.old_values, abs=1e-5)


@pytest.mark.parametrize("most_outcomes", [80])
@pytest.mark.parametrize(
    ("title", "quirk"),
    [
        ("adam_step", "adam-step-count:ahead"),
        ("adam_step", "adam-wrong-root"),
        ("adam", "adam-step-count:stuck"),
        ("adam", "adam-correction-stored"),
        ("adam", "adam-betas-swapped"),
        ("adam", "optimizer-state-reset"),
        ("adam_minibatches", "adam-counts-epochs"),
    ],
)
def test_a_fault_of_adam_takes_only_a_short_search_in_its_own_stage(title, quirk):
    assert names(through(title, quirk)) == [quirk.partition(":")[0]]
