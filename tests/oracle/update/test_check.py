from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from refppo import oracle
from refppo.oracle.update.simulation import simulate
from refppo.oracle.update.stages import POLICY
from refppo.oracle.update.step import Found
from tests.oracle.helpers import names, refuses
from tests.oracle.update.helpers import TITLES, start, through, up_to
from tests.oracle.update.strangers import CASES, QUIRKS, Stranger

ADVICE = "fix it, or return None if the library refuses such a case on purpose"


def only(description, keys, wanted=lambda case: False):
    """An adapter that runs the cases of one whole step with no entropy or clip, and those that are wanted."""
    stranger = Stranger(description, keys)

    def adapter(case):
        settings = case.minibatch_size, case.epochs, case.optimizer, case.entropy_coef, case.max_grad_norm
        plain = settings == (16, 1, "SGD", 0, 1e6)
        return stranger(case) if plain or wanted(case) else None

    return adapter


def test_a_right_update_passes_every_stage_and_each_case_runs_once():
    stranger = Stranger()
    report = oracle.check_update(stranger)
    assert report == oracle.Report(
        checked=TITLES,
        notes=["A value_coef of 1 here is 1 in Stable-Baselines3 and 2 in CleanRL."],
        fitted={"value_loss_factor": 1, "adam_epsilon": 1e-8},
    )
    unused = {"balanced", "gentle", "near", "steep"}  # since it has no literals
    cases = [case for name, case in CASES["categorical"].items() if name not in unused]
    assert len(stranger.seen) == sum(
        case.epochs * -(-case.batch_size // case.minibatch_size) for case in cases
    )


def test_what_the_adapter_does_not_show_is_listed_as_not_checked():
    report = oracle.check_update(only("", ["kl"]))
    gaps = [f"{title}: the adapter returned nothing that shows it." for title in TITLES if title != "kl"]
    step = "Whether the losses reach the weights, and with which signs: return weights or gradients."
    assert report == oracle.Report(checked=["kl"], not_checked=[step, *gaps])


@pytest.mark.parametrize(("options", "legal"), [({}, 48), ({"policy": "masked"}, 32)])
def test_the_policy_chooses_the_cases(options, legal):
    given = []
    with refuses("the adapter returned nothing for the case 'plain', on which the others build"):
        oracle.check_update(given.append, **options)
    assert [(case.mask.sum(), case.discrete) for case in given] == [(legal, True)]


def test_the_first_fault_ends_the_check():
    report = oracle.check_update(Stranger("kl-sign clip-fraction-metric", ["kl", "clip_fraction"]))
    right = Stranger()(CASES["categorical"]["plain"])["kl"].mean().item()
    [finding] = report.findings
    assert (finding.kind, finding.name) == ("fault", "kl-sign")
    assert str(finding.counterexample).startswith("Case 'plain': epochs 1\n  kl: yours -")
    assert finding.counterexample.difference.expected == pytest.approx(right, 1e-5)
    assert report.notes == [
        "The first stage to go wrong is kl. A wrong adapter looks just the same, so see that it loads the "
        "weights and the batch, and passes on the settings shown."
    ]
    assert report.not_checked[-1] == (
        f"{', '.join(TITLES[TITLES.index('kl') + 1 :])}: fix or accept the finding first."
    )


def test_a_fault_in_the_last_stage_leaves_none_unreached():
    report = through("one_sample", "normalise-one-sample")
    assert (names(report), report.not_checked) == (["normalise-one-sample"], [])


def test_a_stage_that_only_picks_up_conventions_is_not_listed_as_unreached():
    report = through("value_loss log_std policy_loss", "loss-summed:value")
    assert report.not_checked == ["policy_loss: fix or accept the finding first."]


def test_a_stage_is_left_out_if_the_adapter_never_reads_what_makes_its_case():
    report = through("adam", lambda case: {"weights": case.weights})
    assert report == oracle.Report(not_checked=["adam: the adapter never reads epochs or optimizer."])


def test_a_finding_comes_with_the_settings_that_were_never_read():
    report = through("kl", "kl-sign fixed-value-coef:1 no-entropy-bonus:0")
    assert report.notes[1:] == ["The adapter never reads value_coef, entropy_coef."]


def test_a_stage_that_has_several_cases_for_a_literal_is_listed_once():
    assert through("entropy", "no-entropy-bonus:0").checked == ["entropy"]
    assert through("entropy", Stranger("no-entropy-bonus:0", ["kl"])).not_checked == [
        "entropy: the adapter returned nothing that shows it."
    ]


ADD = (
    "was returned but never compared: leave it out or, if it is one of the documented names, return it for "
    "every case."
)


def test_a_term_that_no_stage_compared_makes_the_report_inconclusive():
    report = oracle.check_update(only("entropy-sign:loss", ["kl", "entropy_loss"]))
    assert (report.verdict, report.inconclusive) == ("inconclusive", [f"entropy_loss {ADD}"])


def test_so_do_weights_that_the_model_does_not_have():
    def adapter(case):
        result = only("", ["weights"])(case)
        return result and {"weights": result["weights"] | {"critic_hidden_weight": 0}}

    report = oracle.check_update(adapter)
    assert report.inconclusive == [f"weights['critic_hidden_weight'] {ADD}"]


def test_a_fault_that_is_named_in_the_critic_needs_no_look_at_the_actor():
    assert oracle.check_update(Stranger("loss-summed:value")).checked == ["value_loss"]


def test_a_leak_into_the_critic_is_named_once_the_actors_conventions_are_known(monkeypatch):
    monkeypatch.setattr("refppo.oracle.update.stages.MOST_VARIANTS", 1)  # the first pass fails sooner
    report = oracle.check_update(Stranger("advantage-not-detached:through sample-std", ["weights"]))
    assert (report.verdict, names(report)) == ("fault", ["sample-std", "advantage-not-detached"])


@pytest.mark.parametrize("quirks", ["", "loss-sign"])
def test_a_critic_that_the_actor_does_not_explain_is_reported_first(quirks, monkeypatch):
    monkeypatch.setattr("refppo.oracle.update.stages.MOST_VARIANTS", 1)
    report = oracle.check_update(lambda case: Stranger(quirks)(replace(case, value_coef=0.123)))
    assert (report.verdict, report.checked) == ("unexplained", ["value_loss"])


@pytest.mark.parametrize("accept", ["kl-sign", ["kl-sign", "clip-by-value"]])
def test_an_accepted_fault_lets_the_check_go_on(accept):
    adapter = Stranger("kl-sign clip-fraction-metric", ["kl", "clip_fraction"])
    report = oracle.check_update(adapter, accept=accept)
    assert [(finding.kind, finding.name) for finding in report.findings] == [
        ("convention", "kl-sign"),
        ("fault", "clip-fraction-metric"),
    ]


def test_an_update_that_lacks_an_expected_convention_fails():
    report = oracle.check_update(Stranger("", ["clip_fraction"]), expect=["half-squared-error"])
    assert names(report) == ["not-as-expected"]


def test_an_unknown_name_cannot_be_accepted():
    with refuses("no fault or convention is called 'typo': `refppo explain` lists them"):
        oracle.check_update(Stranger(), accept=["typo"])


def test_a_number_that_no_variant_gives_is_unexplained():
    report = oracle.check_update(lambda case: {"clip_fraction": case.clip_range / 100})
    assert (report.verdict, report.checked) == ("unexplained", ["clip_fraction"])
    assert str(report.findings[0].counterexample).startswith(
        "Case 'plain': clip_range 0.25\n  clip_fraction: yours"
    )


def test_the_case_shown_is_one_that_shows_the_fault():
    [finding] = oracle.check_update(Stranger("value-loss-clamped:1000", ["value_loss"])).findings
    assert str(finding.counterexample).startswith(
        "Case 'large': learning_rate 0.1, max_grad_norm 1e+06, value_coef 0.7, clip_range 0.25\n"
        "  value_loss: "
    )


@pytest.mark.parametrize(
    ("quirks", "factor", "note"),
    [
        ("half-squared-error", 0.5, "0.5 in Stable-Baselines3 and 1 in CleanRL."),
        ("smooth-l1", 0.5, "0.5 in Stable-Baselines3 and 1 in CleanRL, for errors below 1."),
        ("huber:10", 0.5, "0.5 in Stable-Baselines3 and 1 in CleanRL, for errors below 10."),
        (
            "smooth-l1 half-squared-error",
            0.25,
            "0.25 in Stable-Baselines3 and 0.5 in CleanRL, for errors below 1.",
        ),
    ],
)
def test_the_report_says_what_the_value_coefficient_means_elsewhere(quirks, factor, note):
    report = oracle.check_update(only(quirks, ["weighted_value_loss"]))
    assert (report.fitted["value_loss_factor"], report.notes) == (
        factor,
        [f"A value_coef of 1 here is {note}"],
    )


def test_conventions_are_carried_into_later_stages_and_adams_epsilon_is_fitted():
    adapter = only("value-clip-only adam-epsilon:1e-6", ["weights"], lambda case: case.optimizer == "Adam")
    report = oracle.check_update(adapter)
    assert (names(report), report.fitted["adam_epsilon"]) == (["value-clip-only", "adam-epsilon"], 1e-6)


def test_an_error_at_an_odd_size_is_a_finding_and_the_check_goes_on():
    report = oracle.check_update(only("", ["kl"], lambda case: case.batch_size == 3 and {}["x"]))
    assert [str(finding) for finding in report.findings] == [
        "crashed: crashed\n"
        f"At these sizes the adapter raised KeyError('x') on the case 'remainder': {ADVICE}.\n"
        "Case 'remainder': batch_size 3, minibatch_size 2"
    ]
    assert (report.checked, report.not_checked[-1].partition(":")[0]) == (["kl"], "reshuffling")


@pytest.mark.parametrize(("name", "failing"), [("plain", 1), ("epochs", 3)])
def test_an_error_anywhere_else_is_the_adapters(name, failing):
    with refuses(f"the adapter raised KeyError('x') on the case '{name}': {ADVICE}"):
        oracle.check_update(lambda case: {}["x"] if case.epochs == failing else only("", ["kl"])(case))


def test_an_adapter_that_does_not_train_gets_no_verdict():
    with refuses("the adapter returned the weights that it was given: read them after the update"):
        oracle.check_update(lambda case: {"weights": case.weights})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("title", "quirks"), [(title, row) for title, rows in QUIRKS.items() for row in rows]
)
def test_every_stranger_gets_the_names_of_its_quirks_and_no_others(title, quirks):
    stranger = Stranger(quirks, ["weights", *{title} & {"kl", "clip_fraction"}])
    is_leak = stranger.has("advantage-not-detached")  # which may take a second pass
    report = oracle.check_update(stranger, policy=stranger.policy) if is_leak else up_to(title, stranger)
    if quirks.endswith(("gradient-missing:policy", "old-log-probs-not-detached:now")):
        *_, name = stranger.quirks  # weights that stand still cannot tell these apart
        assert f"Whether it is normalise-wrong-axis or {name}: both give these numbers." in report.not_checked
    else:
        assert sorted(names(report)) == sorted(stranger.quirks)
    assert report.ok or report.checked[-1] == title


MIXES = product(
    ["", "value-clip-maximum half-squared-error", "value-clip-only", "value-clip-maximum smooth-l1"],
    ["", "advantages-not-standardized", "sample-std minibatch-scope one-sample-skipped"],
    ["", "networks-clipped-apart adam-epsilon:1e-5 remainder-dropped"],
)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "quirks"), list(enumerate(map(" ".join, MIXES))))
def test_mixed_conventions_in_float32_raise_no_alarm_at_a_quarter_of_the_tolerance(seed, quirks, monkeypatch):
    monkeypatch.setattr("refppo.oracle.update.stages.TOLERANCE", 5e-6)
    stranger = Stranger(f"{quirks} @{[*CASES][(seed + seed // 6) % 3]}", seed=seed)
    report = oracle.check_update(stranger, policy=stranger.policy)
    report.assert_ok()
    assert sorted(names(report)) == sorted(stranger.quirks)


def test_the_value_loss_alone_says_nothing_of_its_coefficient():
    report = oracle.check_update(only("half-squared-error", ["value_loss"]))
    assert (names(report), report.notes, report.fitted) == (["half-squared-error"], [], {})


def test_an_unexplained_step_is_not_blamed_on_a_loss_that_follows_a_convention(monkeypatch):
    monkeypatch.setattr("refppo.oracle.update.stages.MOST_VARIANTS", 1)
    stranger = Stranger("half-squared-error", ["value_loss", "weights"])
    [finding] = oracle.check_update(lambda case: stranger(replace(case, learning_rate=0.03))).findings
    assert (finding.name, finding.counterexample.difference.output) == ("unexplained", "critic_weight")


def test_an_empty_term_is_refused():
    with refuses("the adapter's kl is empty: give numbers, or leave it out"):
        oracle.check_update(lambda case: {"kl": []})


def test_the_check_of_a_stage_whose_title_is_among_the_signs_goes_by_that_sign():
    def in_one_order(case):
        outcome = simulate(case, Found(), np.arange(case.batch_size).reshape(-1, case.minibatch_size))
        return {"weights": {name: outcome[name] for name in case.weights}}

    assert names(through("reshuffling", in_one_order)) == ["shuffled-once"]


def test_a_tentative_stage_reports_the_number_that_it_fitted():
    walk = start(Stranger("standardized-with-epsilon:1e-3", ["weights"]))
    report = walk.through([POLICY._replace(cases="gentle", tentative=True)])
    assert (names(report), report.fitted) == (["standardized-with-epsilon"], {"std_epsilon": 1e-3})


def test_a_value_loss_with_a_fault_says_nothing_of_its_coefficient():
    report = through("value_loss", Stranger("loss-summed:value", ["weighted_value_loss"]))
    assert (names(report), report.fitted) == (["loss-summed"], {})


def test_a_value_coef_that_is_unread_is_not_translated_for_other_libraries():
    def with_a_literal(case):
        errors = (
            case.observations @ case.weights["critic_weight"][0] + case.weights["critic_bias"] - case.returns
        )
        return {"weighted_value_loss": 0.25 * errors**2, "value_loss": errors**2}

    report = through("value_loss", with_a_literal)
    assert (report.fitted, report.notes) == ({"value_coef": 0.25}, [])
