import pytest

from refppo.oracle.binding import bind
from refppo.oracle.formulas import CHECKS
from tests.oracle.helpers import refuses, toy


@pytest.mark.parametrize(
    "function",
    [
        lambda rewards, gamma: (rewards, gamma),
        lambda discount, *, reward: (reward, discount),
        lambda rewards, unused=5, gamma=0, /: (rewards, gamma + unused - 5),
        lambda rewards, gamma, *rest, **more: (rewards, gamma),
        lambda **inputs: (inputs["rewards"], inputs["gamma"] + 0 * inputs["values"]),
    ],
)
def test_a_function_gets_what_its_parameters_name(function):
    assert bind(function, [toy()])[0]({"rewards": 1, "gamma": 2, "values": 3}) == (1, 2)


@pytest.mark.parametrize(
    ("check", "function", "formula", "asked"),
    [
        ("entropy", lambda logits, action_mask: 0, "categorical_entropy", "logits mask"),
        ("log_prob", lambda mu, logstd, action: 0, "gaussian_log_prob", "mean log_std actions"),
        ("log_prob", lambda mu, sigma, action: 0, "gaussian_log_prob", "mean std actions"),
        ("kl", lambda old_probs, new_probs: 0, "categorical_kl", "old_probs probs"),
        ("kl", lambda old_prob, prob: 0, "categorical_kl", "old_probs probs"),
        ("entropy", lambda std: 0, "gaussian_entropy", "std"),
        ("entropy", lambda new_logp, response_mask: 0, "sampled_entropy", "log_probs mask"),
        ("standardize", lambda advantages, fillers: 0, "standardize_with_fillers", "advantages fillers"),
        ("value_loss", lambda new_values, returns, vf_clip: 0, "value_loss", "values returns clip_range"),
        (
            "returns",
            lambda r, gamma, dones, next_done: 0,
            "returns",
            "rewards gamma episode_starts last_done",
        ),
        ("value_loss", lambda newvalue, b_values, ret: 0, "value_loss", "values old_values returns"),
        ("returns", lambda r, gamma, dones: 0, "returns", "rewards gamma dones"),
    ],
)
def test_the_parameters_choose_the_formula(check, function, formula, asked):
    binding = bind(function, CHECKS[check])[0]
    assert (binding.formula.name, binding.asked) == (formula, asked.split())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rewards, gamma, odd: 0, "toy has no input called odd: it offers rewards, gamma, values"),
        (lambda rewards, odd: 0, "toy has no input called odd: it offers rewards, gamma, values"),
        (lambda odd, even: 0, "toy has no input called odd: it offers rewards, gamma, values"),
        (lambda rewards: 0, "toy needs a parameter for gamma: it offers rewards, gamma, values"),
        (3, "cannot read the parameters of 3: wrap it in a lambda"),
        (max, "cannot read the parameters of <built-in function max>: wrap it in a lambda"),
    ],
)
def test_parameters_that_cannot_be_served_are_refused(function, message):
    with refuses(message):
        bind(function, [toy()])


@pytest.mark.parametrize(
    ("check", "function", "last", "left"),
    [
        ("gae", lambda rewards, values, gamma, tau: 0, "gae_lambda", []),
        ("returns", lambda rewards, gamma, tau=0.95: 0, "gae_lambda", []),
        ("returns", lambda rewards, gamma, tau=0.005: 0, "gamma", ["tau"]),
        ("gae", lambda rewards, values, gamma, lam, tau=0.5: 0, "gae_lambda", ["tau"]),
        ("policy_loss", lambda ratios, advantages, epsilon: 0, "clip_range", []),
        ("policy_loss", lambda ratios, advantages, clip, eps=0.1: 0, "clip_range", ["eps"]),
        ("value_loss", lambda values, returns, eps=0.01: 0, "clip_range", []),
        ("value_loss", lambda values, returns, eps=0.00999: 0, "returns", ["eps"]),
        ("standardize", lambda advantages, eps=0.1: 0, "advantages", ["eps"]),
    ],
)
def test_tau_is_lambda_and_eps_the_clip_range_unless_they_may_be_something_else(check, function, last, left):
    [binding] = bind(function, CHECKS[check])
    assert (binding.asked[-1], [*binding.defaults]) == (last, left)


@pytest.mark.parametrize(
    ("function", "readings"),
    [
        (lambda r, gamma, value_next: 0, ["next_values", "last_value"]),
        (lambda r, gamma, Next_Value=None: 0, ["last_value", "next_values"]),  # noqa: N803
        (lambda r, gamma, last_values: 0, ["last_value"]),
        (lambda r, gamma, value_next=0.0: 0, ["last_value"]),
        (lambda r, gamma, next_done, next_value: 0, ["last_value"]),
        (lambda r, gamma, next_done, next_values: 0, ["next_values", "last_value"]),
        (lambda r, gamma, bootstrap, next_value: 0, ["next_values"]),
    ],
)
def test_a_next_value_may_follow_each_step_or_the_last_unless_the_signature_tells(function, readings):
    assert [binding.asked[-1] for binding in bind(function, CHECKS["returns"])] == readings


def test_a_withheld_parameter_keeps_its_default():
    [binding] = bind(lambda rewards, gamma=5: (rewards, gamma), [toy()])
    binding.withheld = ["gamma"]
    assert binding({"rewards": 1, "gamma": 2}) == (1, 5)


@pytest.mark.parametrize(
    ("check", "function", "asked"),
    [
        ("token_rewards", lambda scores, completion_mask: 0, "scores mask"),
        ("token_rewards", lambda score, completion_mask: 0, "scores mask"),
        ("token_rewards", lambda rewards, completion_mask: 0, "scores mask"),
        ("group_advantages", lambda rewards, num_generations: 0, "rewards group_size"),
        ("group_advantages", lambda scores, index: 0, "rewards group_ids"),
    ],
)
def test_scores_and_rewards_each_mean_the_one_that_the_check_has(check, function, asked):
    assert bind(function, CHECKS[check])[0].asked == asked.split()


@pytest.mark.parametrize(
    ("check", "function", "readings"),
    [
        ("token_loss", lambda log_probs, mask, adv: 0, "advantages response_advantages"),
        ("token_loss", lambda log_probs, mask, response_advantages: 0, "response_advantages"),
        ("masked_mean", lambda values, mask, segment_ids: 0, "segment_ids row_segment_ids"),
        ("policy_loss", lambda ratios, advantages: 0, "advantages"),
    ],
)
def test_advantages_and_segments_are_also_read_in_their_other_shape_if_the_check_has_it(
    check, function, readings
):
    assert [binding.asked[-1] for binding in bind(function, CHECKS[check])] == readings.split()


def test_a_module_is_read_by_its_forward_and_called_as_a_whole():
    class Module:
        def forward(self, rewards, gamma):
            return rewards * gamma

        def __call__(self, *arguments, **keywords):
            return self.forward(*arguments, **keywords) + 1

    assert bind(Module(), [toy()])[0]({"rewards": 2, "gamma": 3, "values": 4}) == 7


def test_a_refusal_offers_the_inputs_of_every_formula_of_that_name_once_and_of_no_other():
    namesake = toy(needs=("rewards", "horizon"), extras=("mask",))
    other = toy(name="other", needs=("rewards", "logits"))
    with refuses("toy needs a parameter for gamma: it offers rewards, gamma, values, horizon, mask"):
        bind(lambda rewards: 0, [toy(), namesake, other])
