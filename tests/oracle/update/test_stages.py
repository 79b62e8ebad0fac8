from dataclasses import replace

import numpy as np
import pytest

from refppo.oracle.formula import Form, Variant
from refppo.oracle.search import explain
from refppo.oracle.trial import Trial
from refppo.oracle.update.answers import SETTINGS, ask
from refppo.oracle.update.simulation import simulate
from refppo.oracle.update.stages import VALUE, Expectation, Search, plan, sample
from refppo.oracle.update.step import Found
from tests.oracle.helpers import names
from tests.oracle.update.helpers import TITLES, table, through, up_to
from tests.oracle.update.strangers import CASES, QUIRKS, Stranger

CASE = CASES["gaussian"]["plain"]
ACTOR, CRITIC = ["actor_weight", "actor_bias", "log_std"], ["critic_weight", "critic_bias"]
STAGES = {stage.title: stage for stage in plan([])}


def test_the_manual_lists_the_stages_in_order():
    assert [title for titles, _ in table("Stage") for title in titles.split("`, `")] == TITLES


def test_each_stage_has_its_cases_the_settings_that_it_shows_and_those_that_it_needs():
    stages = [stage for stage in plan([]) if not stage.tentative]
    assert [(stage.title, stage.cases, stage.settings, stage.needs) for stage in stages] == [
        ("value_loss", "plain large", "learning_rate max_grad_norm value_coef clip_range", ""),
        ("policy_loss", "plain large", "clip_range entropy_coef", ""),
        ("entropy", "entropy", "entropy_coef", ""),
        ("kl", "plain", "epochs", ""),
        ("clip_fraction", "plain", "clip_range", ""),
        ("gradient_clipping", "clipping", "max_grad_norm", ""),
        ("epochs", "epochs", "epochs", "epochs"),
        ("adam_step", "adam_step", "learning_rate", "optimizer"),
        ("adam", "adam", "epochs", "epochs optimizer"),
        ("minibatches", "minibatches", "batch_size minibatch_size", ""),
        ("adam_minibatches", "adam_minibatches", "batch_size minibatch_size", "minibatch_size optimizer"),
        ("remainder", "remainder", "batch_size minibatch_size", "minibatch_size"),
        ("one_sample", "one_sample", "batch_size minibatch_size", "minibatch_size"),
        ("coverage", "coverage", "batch_size minibatch_size", "minibatch_size"),
        ("shuffling", "shuffling", "batch_size minibatch_size", "minibatch_size"),
        ("reshuffling", "reshuffling", "batch_size minibatch_size", "minibatch_size epochs"),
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
@pytest.mark.usefixtures("short_table")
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("quirk", "name"),
    [
        ("fixed-value-coef:2", "value_coef"),  # also a usual one, halved and summed
        ("fixed-value-coef:0.08", "value_coef"),
        ("fixed-entropy-coef:0.02", "entropy_coef"),
        ("fixed-max-grad-norm:5", "max_grad_norm"),
        ("adam-epsilon:3e-4", "adam_epsilon"),
        ("adam-epsilon:1e-10", "adam_epsilon"),
        ("adam-beta1:0.8", "adam_beta1"),
        ("adam-beta2:0.98", "adam_beta2"),
    ],
)
def test_an_unusual_number_is_fitted(quirk, name):
    report = up_to("adam", Stranger(quirk, ["weights"]))
    assert (report.verdict, report.fitted[name]) == ("convention", float(quirk.partition(":")[2]))


def test_the_guided_search_fits_what_no_usual_value_does():
    assert through("adam_step", "adam-epsilon:3e-4").fitted == {"adam_epsilon": 3e-4}


def test_a_convention_that_fits_has_no_fault_for_a_rival():
    assert through("entropy", Stranger("no-entropy-bonus:0", ["weights"])).not_checked == []


def test_a_convention_and_a_fault_are_found_together():
    report = through("gradient_clipping", "fixed-max-grad-norm:0.5 clip-by-value")
    assert (names(report), report.fitted) == (
        ["fixed-max-grad-norm", "clip-by-value"],
        {"max_grad_norm": 0.5},
    )


def test_the_search_stops_at_the_most_variants(monkeypatch):
    monkeypatch.setattr("refppo.oracle.update.stages.MOST_VARIANTS", 1)
    assert through("kl", "kl-analytic kl-reversed").verdict == "unexplained"


@pytest.mark.parametrize(("faults", "is_found"), [(1, True), (2, False)])
def test_every_three_variants_are_tried_unless_two_are_faults(faults, is_found):
    kinds = 6 * ["convention"] + faults * ["fault"]
    forms = [Form(Variant(kind, lambda: None), 0, None) for kind in kinds]
    for number, form in enumerate(forms):
        form.variant.change.__name__ = f"variant_{number}"
    case = {"outcome": lambda explanation: {"kl": np.array(explanation == tuple(forms[-3:]), float)}}
    assert bool(explain([Trial(Expectation(*forms), case, {"kl": np.array(1.0)})])) is is_found


def test_variants_that_only_allow_more_orders_simulate_none_twice(monkeypatch):
    calls = []

    def noted(case, found, order):
        calls.append((case.batch_size, found, order))
        return simulate(case, found, order)

    monkeypatch.setattr("refppo.oracle.update.stages.simulate", noted)
    assert names(through("remainder", "remainder-filled")) == ["remainder-filled"]
    assert {found.epoch for _, found, _ in calls} == {()}
    assert len(set(calls)) == len(calls)


@pytest.mark.parametrize("policy", CASES)
def test_every_setting_may_be_a_literal_at_once_even_a_limit_that_shortens_each_step(policy):
    literals = "fixed-value-coef:0.5 fixed-entropy-coef:0.01 fixed-clip-range:0.2 fixed-max-grad-norm:0.5"
    report = up_to("epochs", Stranger(f"{literals} sample-std @{policy}", ["weights", "gradients"]))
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


def test_a_stage_that_only_picks_up_conventions_leaves_a_fault_to_the_next(monkeypatch):
    monkeypatch.setattr("refppo.oracle.update.stages.MOST_VARIANTS", 1)  # so that it gives up sooner
    report = through("policy_loss", Stranger("no-gradient-clipping:inf loss-sign", ["weights"]))
    assert (report.checked, names(report)) == (["policy_loss"], ["loss-sign"])
    assert report.not_checked == []


def test_a_std_that_is_not_learned_is_found_first_and_may_be_meant():
    [finding] = through("log_std policy_loss", "std-not-learned @gaussian").findings
    assert (finding.kind, finding.counterexample.inputs) == ("convention", {"learning_rate": 0.1})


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


def test_without_literals_one_stage_is_tentative_two_have_an_opener_and_none_is_rescaled():
    assert [title for title, stage in STAGES.items() if stage.tentative is not False] == ["log_std"]
    assert [title for title, stage in STAGES.items() if stage.opener is not None] == ["value_loss", "kl"]
    assert {stage.rescaled for stage in STAGES.values()} == {""}


@pytest.mark.parametrize(
    ("unread", "expected"),
    [(["entropy_coef"], ["balanced", "entropy"]), (["entropy_coef", "log_std"], ["entropy"])],
)
def test_a_literal_entropy_bonus_gets_a_case_of_its_own_unless_the_std_is_fixed(unread, expected):
    assert [stage.cases for stage in plan(unread) if stage.title == "entropy"] == expected


@pytest.mark.parametrize("setting", ["max_grad_norm", "clip_range"])
def test_beside_a_literal_clip_the_actors_conventions_are_picked_up_where_no_clip_acts(setting):
    first, second = (stage for stage in plan([setting]) if stage.title == "policy_loss")
    assert (first.cases, first.tentative, second.tentative) == ("gentle", True, False)


def test_the_critic_can_wait_until_the_actor_is_known():
    titles = [stage.title for stage in plan([], actor_first=True)]
    assert titles[:4] == ["log_std", "policy_loss", "value_loss", "entropy"]


def test_an_expectation_lists_the_forms_that_it_was_offered():
    forms = [Form(Variant("fault", print), number, None) for number in range(2)]
    assert Expectation(*forms).forms({}) == forms


def test_a_search_that_finds_nothing_gives_no_explanations():
    stage = STAGES["clip_fraction"]._replace(parts="")
    samples = [sample(stage, "plain", CASE, {"clip_fraction": np.array(-1.0)})]
    assert Search(stage, samples, [], Found()).explain([]) == []


@pytest.mark.filterwarnings("error")
def test_a_move_of_no_length_is_not_stretched_and_raises_no_warning():
    case = replace(CASE, learning_rate=0)
    stage = VALUE._replace(rescaled="plain")
    samples = [sample(stage, "plain", case, {"critic_bias": case.weights["critic_bias"] + 1})]
    [trial] = Search(stage, samples, [], Found()).trials
    assert trial.case["outcome"](())["critic_bias"].tolist() == case.weights["critic_bias"].tolist()


def test_an_expectation_widens_an_explanation_in_the_order_of_its_offers_and_has_the_common_steps():
    first, second = (Form(Variant("fault", change), 0, None) for change in (min, max))
    expectation, case = Expectation(first, second), {"outcome": lambda explanation: {"kl": len(explanation)}}
    assert expectation.widened(case, (second,)) == {first: (first, second)}
    assert [expectation.compute(name, case, (first, second)) for name in ("kl", "stage", "judged")] == [
        2,
        0,
        1,
    ]
