import numpy as np
import pytest

from refppo.oracle.update.answers import SETTINGS, ask
from refppo.oracle.update.stages import VALUE, plan, sample
from tests.oracle.helpers import names
from tests.oracle.update.helpers import TITLES, table, through, up_to
from tests.oracle.update.strangers import CASES, QUIRKS, Stranger

CASE = CASES["gaussian"]["plain"]
ACTOR, CRITIC = ["actor_weight", "actor_bias", "log_std"], ["critic_weight", "critic_bias"]
STAGES = {stage.title: stage for stage in plan([])}


def test_the_manual_lists_the_stages_in_order_with_their_cases_and_settings():
    assert [[cell.replace(",", "") for cell in row[:4]] for row in table("Stage")] == [
        [stage.title, stage.cases, stage.settings, stage.needs] for stage in plan([]) if not stage.tentative
    ]


def test_every_case_is_used_by_some_stage():
    used = {name for unread in ([], SETTINGS) for stage in plan(unread) for name in stage.cases.split()}
    assert used == set(CASES["gaussian"])


def test_each_stage_judges_the_numbers_that_its_part_of_the_update_decides():
    def both(names):
        return {*names, *(f"{name}_gradient" for name in names)}

    def judged(title):
        return set(sample(STAGES[title], "", CASE, ask(Stranger(), "plain", CASE).numbers).numbers)

    assert judged("value_loss") == {"value_loss", "weighted_value_loss", *both(CRITIC)}
    assert judged("log_std") == both(["log_std"])
    assert judged("policy_loss") == {"policy_loss", *both(ACTOR)}
    assert judged("entropy") == {"entropy", "entropy_loss", *both(ACTOR)}
    assert judged("gradient_clipping") == both(ACTOR + CRITIC)
    assert judged("epochs") == set(ACTOR + CRITIC)
    assert judged("coverage") == set(CRITIC)


@pytest.mark.parametrize(
    ("title", "quirks"),
    [
        ("value_loss", "value-clip-only own-value-clip-range:1"),
        ("policy_loss", "sample-std"),
        ("policy_loss", "probs-as-logits"),
        ("policy_loss", "wrong-clipping"),
        ("entropy", "entropy-per-dimension @gaussian"),
        ("kl", "kl-k2"),
        ("kl", "kl-analytic kl-reversed"),
        ("clip_fraction", "binding-clips-only"),
        ("minibatches", "minibatch-coverage"),
        ("remainder", "remainder-dropped"),
        ("remainder", "minibatch-scope one-sample-skipped"),
        ("one_sample", "one-sample-skipped"),
    ],
)
def test_a_stage_knows_the_variants_of_the_formulas_that_it_is_made_of(title, quirks):
    assert quirks in QUIRKS[title]
    assert sorted(names(up_to(title, quirks))) == sorted(Stranger(quirks).quirks)


@pytest.mark.parametrize("seed", range(4))
def test_a_library_may_shuffle_as_it_likes_and_for_each_network_apart(seed):
    def apart(case):
        actor, critic = (Stranger(seed=each)(case)["weights"] for each in (seed, seed + 1))
        return {"weights": actor | {name: critic[name] for name in CRITIC}}

    assert through("minibatches", apart).verdict == "conforms"


def test_a_variant_that_two_losses_share_stays_with_the_one_that_it_was_found_in():
    assert through("value_loss policy_loss", "loss-summed:value", accept=["loss-summed"]).ok


def test_a_later_stage_may_not_undo_what_an_earlier_one_explained(monkeypatch):
    monkeypatch.setattr("refppo.oracle.update.stages.MOST_VARIANTS", 1)

    def late(case):
        return Stranger("" if case.batch_size == 16 else "sample-std", ["weights"])(case)

    assert through("remainder", late).ok
    assert through("policy_loss remainder", late).verdict == "unexplained"


def test_a_critic_that_stands_still_is_not_put_down_to_conventions_that_shrink_its_step():
    assert names(through("value_loss", Stranger("gradient-missing:value", ["weights"]))) == [
        "gradient-missing"
    ]


def test_an_unusual_coefficient_is_not_put_down_to_a_fault_and_a_usual_one():
    report = through("value_loss", Stranger("fixed-value-coef:4e-1", ["weights"]))
    assert (report.verdict, report.fitted) == ("convention", {"value_coef": 0.4})


def test_a_convention_and_a_fault_are_found_together():
    report = through("value_loss", "fixed-value-coef:0.5 loss-summed:value")
    assert (names(report), report.fitted) == (["fixed-value-coef", "loss-summed"], {"value_coef": 0.5})


@pytest.mark.parametrize("policy", CASES)
def test_every_setting_may_be_a_literal_at_once_even_a_limit_that_shortens_each_step(policy):
    literals = "fixed-value-coef:0.5 fixed-entropy-coef:0.01 fixed-clip-range:0.2 fixed-max-grad-norm:0.5"
    report = up_to("epochs", Stranger(f"{literals} sample-std @{policy}", ["weights"]))
    assert report.ok
    assert report.fitted == {"value_coef": 0.5, "entropy_coef": 0.01, "clip_range": 0.2, "max_grad_norm": 0.5}


def test_a_limit_that_only_a_steep_gradient_reaches_is_found():
    report = through("gradient_clipping", Stranger("fixed-max-grad-norm:100", ["weights"]))
    assert report.fitted == {"max_grad_norm": 100}


@pytest.mark.parametrize("literal", ["fixed-clip-range:0.1", "no-gradient-clipping:inf"])
def test_beside_a_literal_the_standardising_is_settled_first_so_that_a_fault_is_named_by_itself(literal):
    report = through("policy_loss", Stranger(f"{literal} sample-std", ["weights"]))
    assert report.findings[0].name == "sample-std"
    assert report.findings[0].counterexample.title == "Case 'gentle'"


def test_a_stage_that_only_picks_up_conventions_leaves_a_fault_to_the_next():
    report = through("policy_loss", Stranger("no-gradient-clipping:inf loss-sign", ["weights"]))
    assert (report.checked, names(report)) == (["policy_loss"], ["loss-sign"])
    assert report.not_checked == []


def test_a_std_that_only_the_entropy_moves_is_not_a_fixed_one():
    def detached(case):
        weights = Stranger("@gaussian")(case)["weights"]
        return {"weights": weights | {"log_std": case.weights["log_std"] + 0.1 * case.entropy_coef}}

    detached.policy = "gaussian"
    assert names(through("log_std policy_loss", detached)) == ["gradient-missing"]


@pytest.mark.parametrize(("numbers", "tolerance"), [([0.5, 0], 2e-5), ([3, -50], 1e-3), ([np.inf, 4], 8e-5)])
def test_the_tolerance_grows_with_the_largest_finite_number_beyond_one(numbers, tolerance):
    answer = {"critic_weight": np.array(numbers), "kl": np.array(1e9)}
    assert sample(VALUE, "plain", CASE, answer).tolerance == pytest.approx(tolerance)


def test_a_nan_that_has_not_reached_the_critic_is_named_too():
    assert names(through("one_sample", "networks-clipped-apart normalise-one-sample")) == [
        "normalise-one-sample"
    ]
    answer = {"actor_bias": np.array([0, np.nan]), "critic_bias": np.zeros(1)}
    assert list(sample(STAGES["one_sample"], "one_sample", CASE, answer).numbers) == ["actor_bias"]


def test_a_difference_gives_the_row_and_column():
    [finding] = through("value_loss", Stranger("smooth-l1", ["weights"])).findings
    assert finding.counterexample.difference.place == {"row": 0, "column": 0}


def test_every_stage_has_strangers():
    assert set(QUIRKS) == set(TITLES)
