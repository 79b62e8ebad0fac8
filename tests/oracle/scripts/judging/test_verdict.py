import numpy as np
import pytest

from refppo.oracle.formulas.losses import outer_product_broadcast
from refppo.oracle.report import Report
from refppo.oracle.scripts import faults
from refppo.oracle.scripts.judging.verdict import judge
from refppo.oracle.scripts.record import Clipping, Moment, Record, Update
from tests.oracle.scripts.judging.paper_records import (
    clipped,
    episode,
    names,
    policy_loss,
    ratio_sweep,
    told,
    value_loss,
    value_sweep,
)

ALWAYS = (
    "The optimiser's own arithmetic, schedules, the statistics of normalisers, and how actions are scaled. "
    "Use check_update and check_rollout."
)
NO_STEP = "zero_grad and gradient clipping: no torch.optim optimiser took a step. Use check_update."
NO_RATIO = "policy loss: no loss has a ratio of new to old probabilities. Use check_policy_loss."
NO_CRITIC = (
    "value loss, advantages and returns: no loss compares one output of a network, unchanged, with a target. "
    "Use check_value_loss and check_rollout."
)
MEND = "fix the faults above, and check again."
NO_ROLLOUT = "observations, minibatches, advantages and returns: "
UNMATCHED = NO_ROLLOUT + "the rows of its minibatches could not be matched with its steps. Use check_rollout."
SIGN, SIGN_TOLD = {faults.target_not_detached: "a.py:8"}, ("target-not-detached", "a.py:8", {})
GAMMA, LAMBDA, LENGTH = 0.9, 0.8, 40


def gae(steps, values):
    advantages, carried = {}, 0
    for step in reversed(steps):
        delta = step.reward + GAMMA * values[step.following] * (not step.terminated) - values[step]
        advantages[step] = carried = delta + GAMMA * LAMBDA * carried * (not step.terminated)
    return advantages


def script(change=lambda advantages: advantages, share=None, **fields):
    """The record of a right PPO: two rollouts, each with two epochs of one minibatch."""
    rng, moments = np.random.default_rng(0), []
    for number, length in enumerate((12, 15, 20, 14, 19)):
        steps = episode(length, 0, number)
        steps[-1].terminated, steps[3].reward = True, 0.7 * number - 1.25
        moments += [*steps, steps[-1].following]
    steps, values = [each for each in moments if each.following], dict(zip(moments, rng.normal(size=85)))
    clipping = Clipping(*map(np.array, ([2], [0.5], [False], [True])))
    record = Record(moments, clippings=[clipping], **fields)
    for number, rows in enumerate((steps[:LENGTH], steps[LENGTH:])):
        for step in rows:
            step.rollout, step.action = number, np.array(1)
        estimates = gae(rows, values)
        advantages = np.array([estimates[step] for step in rows])
        first = policy_loss(rows, change(advantages) / LENGTH, place="a.py:3", entropy_coef=0.01)
        first.sweep, first.bounds = ratio_sweep(share or clipped()), (0.8, 1.2)
        second = policy_loss(rows, None, log_ratios=0.1, outputs=1, moved=True)
        critic = value_loss(
            rows,
            advantages + [values[step] for step in rows],
            sweep=value_sweep(lambda value, old, target: value - target),
        )
        record.updates.append(Update([first, second], [critic], [*values.items()]))
    return record


def test_a_right_script_is_proven_right_at_every_stage_with_its_settings():
    report = judge(script(), None)
    assert (report.ok, report.not_checked) == (True, [ALWAYS])
    assert report.checked == [
        *("ratio", "old log-probabilities", "observations", "advantages", "returns", "standardising"),
        *("minibatches", "clip", "entropy", "value loss", "zero_grad", "gradient clipping"),
    ]
    assert report.fitted == {
        "gamma": GAMMA,
        "gae_lambda": LAMBDA,
        "clip_range": 0.2,
        "entropy_coef": 0.01,
        "value_coef": 0.5,
        "max_grad_norm": 0.5,
    }


def test_a_recurrent_policys_hidden_state_is_said_to_be_unchecked():
    assert judge(Record(updates=[Update()], is_recurrent=True), None).not_checked == [
        "The shuffling of sequences, and the hidden state, except that it is the same when acting and when "
        "learning. Use check_rollout.",
        ALWAYS,
    ]


def test_a_script_that_never_trains_cannot_be_judged():
    assert judge(Record(), None) == Report(
        inconclusive=[
            "The script could not be judged: it never called backward() on a loss from torch's layers. If it "
            "trains only when asked, pass its arguments after --. For JAX, use check_rollout and "
            "check_update."
        ]
    )


def test_a_crash_before_any_update_is_the_only_reason_given_beside_the_faults_already_seen():
    report = judge(Record(signs=SIGN | {faults.gradients_discarded: None}), "KeyError: 3")
    assert told(report) == [SIGN_TOLD, ("gradients-discarded", None, {})]
    assert report.inconclusive == ["The script failed: KeyError: 3"]


def test_a_crash_after_the_updates_leaves_them_to_be_judged():
    report = judge(script(), "KeyError: 3")
    assert (report.inconclusive, report.fitted["gamma"]) == (["The script failed: KeyError: 3"], GAMMA)


def test_nothing_is_said_of_a_loss_that_is_built_in_a_loop():
    assert judge(Record(signs=SIGN, is_piecemeal=True), "KeyError: 3") == Report(
        inconclusive=[
            "The script could not be judged: it computes its loss in a loop over samples or partial batches. "
            "Give the networks a whole minibatch, or use check_update."
        ]
    )


def test_a_broadcast_over_all_pairs_of_samples_must_be_mended_before_anything_else_is_judged():
    report = judge(Record(updates=[Update()], signs={outer_product_broadcast: "a.py:8"}), None)
    assert told(report) == [("outer-product-broadcast", "a.py:8", {})]
    assert (report.inconclusive, report.checked) == ([f"everything else: {MEND}"], [])


def test_each_stage_that_was_not_seen_is_named():
    report = judge(Record(updates=[Update()], signs=SIGN), None)
    assert (told(report), report.inconclusive) == ([SIGN_TOLD], [NO_RATIO, NO_CRITIC, NO_STEP])


def test_an_update_with_neither_loss_does_not_hide_those_of_the_others():
    record = script()
    record.updates.append(Update())
    assert judge(record, None).ok


def without_critic():
    record = script()
    for update in record.updates:
        update.value.clear()
    return record


def test_with_no_critic_the_observations_and_minibatches_are_still_judged():
    report = judge(without_critic(), None)
    assert report.inconclusive == [NO_CRITIC]
    assert report.checked[2:5] == ["observations", "minibatches", "clip"]


def test_how_actions_are_drawn_is_judged_only_if_the_first_ratio_is_one():
    record = script(signs=SIGN)
    for update in record.updates:
        update.policy[0].curvatures += 1
    assert names(judge(record, None))[:2] == ["target-not-detached", "ratio-inverted"]
    record.updates[0].policy[0].log_ratios[2] = 0.5
    found = names(judge(record, None))
    assert (found[1], "ratio-inverted" in found) == ("sampler-scorer-mismatch", False)


def test_the_clip_is_judged_by_the_advantages_as_the_loss_has_them():
    report = judge(script(share=clipped(dual=3)), None)
    assert told(report)[-1] == ("dual-clip", "a.py:3", {"ratio": 5, "advantages": -0.25})


def test_a_clip_the_wrong_way_round_is_a_fault_of_its_own_unless_the_loss_is_negated():
    def share(ratio, advantage):
        return clipped()(ratio, -advantage)

    assert names(judge(script(share=share), None))[-1] == "wrong-clipping"
    assert names(judge(script(np.negative, share, signs=SIGN), None)) == ["target-not-detached", "loss-sign"]


def test_the_clip_of_a_negated_loss_is_shown_with_the_advantages_own_sign():
    record = script(np.negative, lambda ratio, advantage: clipped(dual=3)(ratio, -advantage))
    assert told(judge(record, None))[-1] == ("dual-clip", "a.py:3", {"ratio": 5, "advantages": -0.5})


def sloped(advantages, returns=0.5, clip_place=None):
    """The report on one minibatch, whose critic has a weight for each sample with a return."""
    rows = episode(len(advantages))
    for step in rows:
        step.action = np.array(1)
    loss = policy_loss(rows, advantages, place="a.py:3", clip_place=clip_place, entropy_coef=0)
    loss.sweep, loss.bounds = ratio_sweep(clipped()), (0.8, 1.2)
    critic = value_loss(rows, returns, sweep=value_sweep(lambda value, old, target: value - target))
    return judge(Record(updates=[Update([loss], [critic])], signs=SIGN), None)


def test_a_policy_loss_with_no_gradient_at_all_must_be_mended_before_the_policy_is_judged():
    report = sloped([0, 0, 0])
    assert told(report) == [SIGN_TOLD, ("gradient-missing", "a.py:3", {"samples": 3, "with_no_gradient": 3})]
    assert report.inconclusive == [f"ratio, advantages and returns: {MEND}", NO_STEP]
    assert report.checked == ["entropy", "value loss"]


def test_samples_with_no_gradient_are_counted_over_all_updates():
    [found] = judge(script(np.zeros_like), None).findings
    assert found.counterexample.inputs == {"samples": 2 * LENGTH, "with_no_gradient": 2 * LENGTH}


@pytest.mark.parametrize("sign", [1, -1])
def test_a_gradient_for_one_sign_only_and_none_for_over_a_quarter_is_wrong_clipping(sign):
    report = sloped(sign * np.array([0.5, 0, 0.25]), clip_place="a.py:2")
    assert told(report)[1:] == [("wrong-clipping", "a.py:2", {"samples": 3, "with_no_gradient": 1})]


@pytest.mark.parametrize("advantages", [[0.5, 0, 0.25, 2], [0.5, 0, 0, -0.25]], ids=["few", "both signs"])
def test_advantages_may_be_zero_if_they_are_few_or_the_others_have_both_signs(advantages):
    assert told(sloped(advantages)) == [SIGN_TOLD]


def test_samples_that_no_loss_trains_on_need_no_gradient():
    assert told(sloped([0.5, 0, 0], [1, np.nan, np.nan])) == [SIGN_TOLD]


def test_a_sample_that_the_ratio_leaves_out_has_no_sign():
    assert names(sloped([0.5, 0, np.nan]))[1:] == ["wrong-clipping"]
    assert names(sloped([0, 0, np.nan]))[1:] == ["gradient-missing"]


def test_steps_that_were_never_seen_are_blamed_on_the_environments_class():
    record = script()
    record.moments = [Moment(0, 0, 0)]
    assert judge(record, None).inconclusive == [
        NO_ROLLOUT + "the script stepped no Gymnasium or Gym environment. Use check_rollout."
    ]


def with_strangers(record, count, advantage=0.01):
    """A further minibatch, whose rows are no known steps."""
    record.updates[0].policy.append(policy_loss([None] * count, advantage))
    return record


def test_a_quarter_of_the_rows_may_be_unknown_and_no_more():
    record = without_critic()
    record.updates[1].policy[0].advantages[:2] = 0  # which leaves 78 known rows with a weight
    assert "observations" in judge(with_strangers(record, 26), None).checked
    assert judge(with_strangers(record, 1), None).inconclusive == [UNMATCHED, NO_CRITIC]


def test_unknown_rows_are_blamed_on_observations_that_repeat():
    assert judge(with_strangers(script(observations_repeat=True), 30), None).inconclusive == [
        NO_ROLLOUT + "its observations repeat, so steps cannot be told apart. Run it on a Box of floats."
    ]


def jumbled(**fields):
    """A script whose advantages follow from nothing."""
    return script(lambda advantages: np.random.default_rng(1).permutation(advantages), **fields)


def with_stale_step(record):
    record.moments[2].is_stale = True
    return record


def test_advantages_that_nothing_else_accounts_for_are_unexplained_even_after_a_crash():
    assert names(judge(jumbled(), None)) == names(judge(jumbled(), "KeyError: 3")) == ["unexplained"]


def test_unexplained_advantages_are_put_down_to_further_outputs():
    report = judge(jumbled(has_more_heads=True), None)
    assert report.findings == []
    assert report.inconclusive == [
        "advantages and returns: the script trains further outputs, perhaps a second critic. "
        "Use check_rollout."
    ]


def test_unexplained_advantages_are_put_down_to_a_known_fault():
    mend = [f"advantages and returns: {MEND}"]
    report = judge(jumbled(signs=SIGN), None)
    assert (names(report), report.inconclusive) == (["target-not-detached"], mend)
    report = judge(with_stale_step(jumbled()), None)
    assert (names(report), report.inconclusive) == (["stale-observation"], mend)


def test_right_advantages_are_reported_beside_a_fault_and_further_outputs():
    report = judge(with_stale_step(script(signs=SIGN, has_more_heads=True)), None)
    assert (report.inconclusive, report.fitted["gamma"]) == ([], GAMMA)


def test_an_odd_mean_of_the_advantages_is_a_doubt_only_if_every_row_is_known_and_right():
    def shifted():
        return script(lambda advantages: advantages + 0.5)

    [doubt] = judge(shifted(), None).inconclusive
    assert doubt.startswith("standardising:")
    for record in (with_strangers(shifted(), 2), with_stale_step(shifted())):
        report = judge(record, None)
        assert (report.inconclusive, report.not_checked) == ([], [doubt, ALWAYS])
