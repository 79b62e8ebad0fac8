import copy
import pickle
import sys
from dataclasses import asdict, fields, replace

import numpy as np
import pytest

from refppo.oracle import InputError
from refppo.oracle.update.answers import ask, check_moved
from tests.oracle.helpers import refuses
from tests.oracle.update.strangers import CASES, Stranger

CASE = CASES["gaussian"]["plain"]
NAMES = "actor_weight, actor_bias, critic_weight, critic_bias, log_std"
KEYS = (
    "policy_loss, value_loss, weighted_value_loss, entropy, entropy_loss, kl, clip_fraction, "
    "gradients, weights"
)


def answer(result):
    return ask(lambda case: result, "plain", replace(CASE, old_weights={})).numbers  # those are not asked for


def test_terms_come_before_gradients_and_those_before_weights():
    names = list(answer({"weights": CASE.weights, "gradients": CASE.weights, "kl": 1}))
    assert names == ["kl", *(f"{name}_gradient" for name in CASE.weights), *CASE.weights]


def test_a_term_may_be_unaveraged_and_axes_of_length_one_do_not_matter():
    result = answer({"kl": [1, 2], "weights": CASE.weights | {"critic_weight": [[1], [2], [3], [4]]}})
    assert result["kl"].tolist() == 1.5
    assert result["critic_weight"].tolist() == [[1, 2, 3, 4]]


def test_a_weight_that_the_model_does_not_have_is_noted_but_not_read():
    assert answer({"gradients": CASE.weights | {"hidden": None}})["gradients['hidden']"].size == 0


def test_none_is_no_numbers():
    assert answer(None) == {}


def unread_by(look):
    return ask(lambda case: [look(case), None][1], "plain", CASE).unread


def test_the_settings_that_an_adapter_never_reads_are_noted():
    settings = [field.name for field in fields(CASE) if np.isscalar(getattr(CASE, field.name))]
    assert unread_by(lambda case: case.returns) == settings
    assert unread_by(lambda case: case.minibatch_size) == settings[1:]


@pytest.mark.parametrize("look", [vars, asdict, replace, copy.copy, copy.deepcopy, pickle.dumps])
def test_an_adapter_that_takes_the_whole_case_has_read_every_setting(look):
    assert unread_by(look) == []


def test_the_adapters_case_shows_nothing_but_its_fields_and_can_be_sent_to_another_process():
    copies = []
    unread_by(lambda case: copies.append(pickle.loads(pickle.dumps(case))))
    assert list(vars(copies[0])) == [field.name for field in fields(CASE)]


def test_a_log_std_that_is_left_out_has_not_moved_and_counts_as_never_read():
    rest = {name: array for name, array in CASE.weights.items() if name != "log_std"}
    case = replace(CASE, old_weights={})  # those are not asked for
    numbers, unread = ask(lambda case: vars(case) and {"weights": rest, "gradients": rest}, "plain", case)
    assert numbers["log_std"].tolist() == CASE.weights["log_std"].tolist()
    assert (numbers["log_std_gradient"].tolist(), unread) == ([0, 0, 0], ["log_std"])


def test_an_adapter_may_change_its_case():
    before = CASE.weights["log_std"].tolist()
    ask(lambda case: case.weights["log_std"].fill(0), "plain", CASE)
    assert CASE.weights["log_std"].tolist() == before


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ([], f"a list: return a dict with any of {KEYS}"),
        ({"kl": 1, "loss": 1}, f"the keys ['kl', 'loss']: return a dict with any of {KEYS}"),
        ({"weights": 1.0}, f"a float as weights: give a dict of {NAMES}"),
        ({"gradients": {"log_std": 1}}, f"the keys ['log_std'] as gradients: give a dict of {NAMES}"),
        ({"kl": "low"}, "a str as kl: give numbers"),
        ({"gradients": dict.fromkeys(CASE.weights)}, "a NoneType as gradients['actor_weight']: give numbers"),
        (
            {"weights": CASE.weights | {"actor_weight": np.zeros((4, 3))}},
            "weights['actor_weight'] in the shape [4, 3]: give [3, 4]",
        ),
    ],
)
def test_a_malformed_answer_points_at_the_adapter(result, message):
    with refuses(f"the adapter returned {message}"):
        answer(result)


@pytest.mark.parametrize(
    ("adapter", "error"),
    [(lambda case: {}["x"], "KeyError('x')"), (lambda case: sys.exit(2), "SystemExit(2)")],
)
def test_an_error_points_at_the_adapter(adapter, error):
    advice = "fix it, or return None if the library refuses such a case on purpose"
    with refuses(f"the adapter raised {error} on the case 'plain': {advice}"):
        ask(adapter, "plain", CASE)


def test_weights_that_did_not_move_point_at_the_adapter():
    with refuses("the adapter returned the weights that it was given: read them after the update"):
        check_moved(answer({"weights": CASE.weights}), CASE)


@pytest.mark.parametrize("policy", CASES)
def test_adam_in_place_of_sgd_points_at_the_adapter(policy):
    case = CASES[policy]["plain"]
    adam = ask(Stranger("adam-epsilon:1e-5"), "plain", replace(case, optimizer="Adam")).numbers
    with refuses(
        "most weights moved equally far, as in Adam's first step, but the case asks for SGD: "
        "have the adapter use case.optimizer"
    ):
        check_moved(adam, case)


@pytest.mark.parametrize("quirks", ["", "gradient-missing:policy", "advantages-not-standardized"])
def test_a_step_of_sgd_is_let_through_even_if_most_weights_stand_still(quirks):
    assert check_moved(ask(Stranger(quirks), "plain", CASE).numbers, CASE) is None


def test_moves_count_as_equal_if_the_middle_one_is_within_two_percent_of_the_longest():
    case = replace(CASE, weights={"bias": np.zeros(3)})
    assert check_moved({"bias": np.array([0, 0.98, -1])}, case) is None
    with pytest.raises(InputError, match="equally far"):
        check_moved({"bias": np.array([0, -1.962, 2])}, case)


def test_weights_that_are_all_nan_are_left_to_the_diagnosis():
    assert check_moved({name: np.nan * array for name, array in CASE.weights.items()}, CASE) is None
