import re
from pathlib import Path

import numpy as np
import pytest

from refppo.oracle.update.answers import ask
from refppo.oracle.update.stages import STAGES, Expectation, make_trial
from tests.oracle.update.helpers import assert_named, found_for, trials_of
from tests.oracle.update.strangers import CASES, QUIRKS, Stranger

PAGE = (Path(__file__).parents[3] / "docs" / "oracle-updates.md").read_text(encoding="utf-8")
TABLE = re.findall(r"^\| `(\w+)` \| (.*) \|.*\|(.*)\|(.*)\|$", PAGE, re.MULTILINE)
ROWS = [(title, row) for title, rows in QUIRKS.items() for row in rows]
CASE = CASES["gaussian"]["plain"]
ACTOR, CRITIC = ["actor_weight", "actor_bias", "log_std"], ["critic_weight", "critic_bias"]


def test_the_manual_lists_the_stages_in_order_with_their_cases_conventions_and_faults():
    assert [row[0] for row in TABLE] == list(STAGES)
    for title, cases, conventions, faults in TABLE:
        stage = STAGES[title]
        assert re.findall(r"\w+", cases) == stage.cases.split()
        assert {
            form.variant[0] + form.variant.name for form in Expectation(stage, CASE, {}, {}).forms({})
        } == {
            kind + name
            for kind, cell in [("convention", conventions), ("fault", faults)]
            for name in re.findall(r"[\w-]+", cell)
        }


def test_a_finding_shows_the_settings_that_its_stage_is_the_first_to_rest_on():
    assert {title: stage.settings.split() for title, stage in STAGES.items()} == {
        "value_loss": ["learning_rate", "max_grad_norm", "value_coef", "clip_range"],
        "policy_loss": ["clip_range", "entropy_coef"],
        "entropy": ["entropy_coef"],
        "clip_fraction": ["clip_range"],
        "gradient_clipping": ["max_grad_norm"],
        **{title: ["epochs"] for title in ("kl", "epochs", "adam")},
        **{title: ["batch_size", "minibatch_size"] for title in ("minibatches", "remainder", "one_sample")},
    }


def test_each_stage_judges_its_own_numbers():
    def both(names):
        return {*names, *(f"{name}_gradient" for name in names)}

    answer = ask(Stranger(), "plain", CASE)
    assert {
        title: set(make_trial(stage, "", CASE, {}, answer).answer) for title, stage in STAGES.items()
    } == {
        "value_loss": {"value_loss", "weighted_value_loss", *both(CRITIC)},
        "policy_loss": {"policy_loss", *both(ACTOR)},
        "entropy": {"entropy", "entropy_loss", *both(ACTOR)},
        "kl": {"kl"},
        "clip_fraction": {"clip_fraction"},
        "gradient_clipping": both(ACTOR + CRITIC),
    } | {title: set(ACTOR + CRITIC) for title in ["epochs", "adam", "minibatches", "remainder", "one_sample"]}


@pytest.mark.parametrize(("title", "quirks"), [(title, rows[-1]) for title, rows in QUIRKS.items()])
def test_each_stage_names_a_quirk_of_its_own(title, quirks):
    assert_named(title, quirks)


@pytest.mark.parametrize("seed", range(4))
def test_a_library_may_shuffle_as_it_likes(seed):
    case = CASES["masked"]["minibatches"]
    answer = ask(Stranger(seed=seed), "minibatches", case)
    assert not make_trial(STAGES["minibatches"], "minibatches", case, {}, answer).refutes(())


def test_a_variant_that_two_losses_share_stays_with_the_one_that_it_was_found_in():
    answer = ask(Stranger("loss-summed:value"), "plain", CASE)
    assert not make_trial(
        STAGES["policy_loss"], "plain", CASE, found_for("loss-summed", CASE), answer
    ).refutes(())


def test_what_a_stage_finds_is_filed_under_the_update_and_the_stages_own_formulas():
    assert list(found_for("loss-summed", CASE)) == ["check_update", "value_loss"]


def test_a_variant_that_two_parts_share_is_offered_once():
    names = [form.variant.name for form in Expectation(STAGES["kl"], CASE, {}, {}).forms({})]
    assert names.count("kl-sign") == 1


@pytest.mark.parametrize(("numbers", "tolerance"), [([0.5, 0], 2e-5), ([3, -50], 1e-3), ([np.inf, 4], 8e-5)])
def test_the_tolerance_grows_with_the_largest_finite_number_beyond_one(numbers, tolerance):
    answer = {"critic_weight": np.array(numbers), "kl": np.array(1e9)}
    assert make_trial(STAGES["value_loss"], "plain", CASE, {}, answer).tolerance == pytest.approx(tolerance)


def test_a_nan_that_has_not_reached_the_critic_is_named_too():
    assert_named("one_sample", "networks-clipped-apart normalise-one-sample")
    answer = {"actor_bias": np.array([0, np.nan]), "critic_bias": np.zeros(1)}
    assert list(make_trial(STAGES["one_sample"], "one_sample", CASE, {}, answer).answer) == ["actor_bias"]


def test_a_difference_gives_the_row_and_column():
    trial, _ = trials_of("value_loss", "smooth-l1", ["weights"])
    assert next(trial.differences(())).place == {"row": 0, "column": 0}


def test_every_variant_of_every_stage_has_a_stranger():
    assert {name for _, row in ROWS for name in Stranger(row).quirks} == {
        name for stage in STAGES.values() for name in stage.variants.split()
    }
