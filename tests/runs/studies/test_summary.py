from refppo.runs.studies.running import key
from refppo.runs.studies.summary import curve, summarize
from refppo.runs.studies.trial import Result, TimedOutError, as_failure
from tests.runs.studies.helpers import trial

FAILED = as_failure(ValueError("bad"))


def result(score=0, episodes=(), steps=2, seconds=0, cut_off=0):
    return Result(
        steps=steps,
        seconds=seconds,
        episodes=episodes,
        test_returns=[score],
        cut_off=cut_off,
        file="its.json",
    )


def summary(settings=None, **variants):
    """Of one environment, from the outcome of each seed of each variant."""
    study, outcomes = {}, {}
    for name, given in variants.items():
        study[name] = [trial(seed, name, drawn={"x": seed}, **settings or {}) for seed in range(len(given))]
        outcomes |= dict(zip(map(key, study[name]), given, strict=True))
    return summarize({"e": study}, outcomes)["e"]


def test_scores_have_a_mean_and_an_interquartile_mean():
    figures = summary(a=[result(score) for score in (10, 0, 4, 2)])["a"]
    assert (figures["scores"], figures["mean"], figures["iqm"]) == ([10, 0, 4, 2], 4, 3)


def test_each_variant_is_compared_with_the_first():
    figures = summary(a=[result(1), result(3)], b=[result(3)], c=[result(0)])
    assert [variant["beats_baseline"] for variant in figures.values()] == [None, 0.75, 0]


def test_time_per_step_is_all_the_time_over_all_the_steps():
    assert (
        summary(a=[result(steps=2, seconds=1), result(steps=6, seconds=5)])["a"]["seconds_per_step"] == 0.75
    )


def test_a_learner_that_takes_no_step_has_a_score_but_no_speed_or_curve():
    figures = summary(a=[result(5, steps=0)])["a"]
    assert (figures["iqm"], figures["seconds_per_step"], figures["curve"]) == (5, None, [])


def test_a_finished_run_is_listed_with_its_own_figures():
    outcome = result(7, [(1, -4), (3, 2), (4, 0), (5, 6)], steps=5, cut_off=1)
    assert summary({"target_return": 0, "window": 2}, a=[outcome])["a"]["runs"] == [
        {
            "seed": 0,
            "drawn": {"x": 0},
            "status": "finished",
            "file": "its.json",
            "score": 7,
            "cut_off": 1,
            "training_return": 3,
            "steps": 5,
            "steps_to_target": 4,
            "episodes_to_target": 3,
        }
    ]


def test_the_cost_of_the_target_is_the_median_over_all_runs_with_failed_ones_as_slowest():
    early, late, never = result(0, [(1, 5)]), result(0, [(1, 0), (3, 5)], steps=3), result()
    figures = summary({"target_return": 5, "window": 1}, a=[early, early, late, never, FAILED])["a"]
    names = "target_return", "reached_target", "steps_to_target", "episodes_to_target"
    assert [figures[name] for name in names] == [5, 3, 3, 2]


def test_no_target_is_never_reached():
    assert summary({"window": 1}, a=[result(0, [(1, 5)])])["a"]["reached_target"] == 0


def test_a_run_that_failed_ranks_below_all_that_finished_in_every_figure():
    runs = [result(score, [(1, score)], steps=1) for score in (-9, -5, -3)]
    figures = summary({"window": 1}, a=[result(-99), FAILED], b=[*runs, FAILED])["b"]
    assert [figures[name] for name in ("scores", "mean", "iqm", "range")] == [
        [-9, -5, -3],
        None,
        -7,
        (-9, -3),
    ]
    assert figures["beats_baseline"] == (3 + 3 + 0 + 0.5) / 8
    assert [(point["steps"], point["iqm"]) for point in figures["curve"]] == [(1, -7)]


def test_a_variant_is_not_judged_by_its_survivor_and_its_failures_are_listed():
    figures = summary(a=[result(1)], b=[result(9, [(1, 9)]), FAILED, as_failure(TimedOutError("slow"))])
    assert [figures["b"][name] for name in ("iqm", "beats_baseline", "curve")] == [None, 1 / 3, []]
    assert [(run["seed"], run["status"], run["error"]) for run in figures["b"]["runs"][1:]] == [
        (1, "failed", "ValueError: bad"),
        (2, "timed out", "TimedOutError: slow"),
    ]
    assert figures["b"]["runs"][1]["traceback"] == ["ValueError: bad\n"]


def test_a_variant_whose_runs_all_failed_has_no_figures():
    figures = summary(a=[result()], b=[FAILED])["b"]
    assert [name for name, value in figures.items() if value] == ["runs"]
    assert (figures["mean"], figures["iqm"], figures["beats_baseline"]) == (None, None, 0)


def test_a_curve_is_drawn_only_where_every_run_has_data():
    short, long = result(0, [(1, 0), (3, 4)], steps=3), result(0, [(2, 6), (4, 99)], steps=4)
    assert curve([short, long], [], window=2) == [
        {"steps": 2, "iqm": 3, "interval": None, "range": (0, 6)},
        {"steps": 3, "iqm": 4, "interval": None, "range": (2, 6)},
    ]


def test_a_long_run_has_fifty_evenly_spaced_points():
    steps = [point["steps"] for point in curve([result(0, [(1, 0)], steps=1000)], [], window=1)]
    assert steps == list(range(20, 1001, 20))


def test_runs_that_missed_the_budget_and_test_episodes_that_were_cut_off_get_a_caution():
    uneven = [result(steps=9, cut_off=1), result(steps=4, cut_off=2), result(steps=0)]
    figures = summary({"total_steps": 4}, a=[result(steps=4)], b=uneven)
    assert (figures["a"]["cautions"], figures["b"]["cautions"]) == (
        [],
        ["runs took 0, 9 steps, not 4", "3 test episodes were cut off before they had ended"],
    )


def test_a_variant_that_repeats_an_earlier_one_in_every_run_gets_a_caution():
    runs = [trial(seed, total_steps=2) for seed in range(3)]
    study = {"e": {"a": runs[:2], "b": runs[::2], "c": runs[:2], "d": runs[::2]}, "f": {"c": runs[:2]}}
    figures = summarize(study, {key(run): result() for run in runs})
    assert [variant["cautions"] for variants in figures.values() for variant in variants.values()] == [
        [],
        [],
        ["the same settings as a, so the same runs"],
        ["the same settings as b, so the same runs"],
        [],
    ]


def test_runs_that_shared_their_test_episodes_give_no_interval():
    own = [result(seed).model_copy(update={"test_seed": seed}) for seed in range(10)]
    figures = summary({"total_steps": 2}, a=own, b=[*own[:9], result(9)], c=[result(), result()])
    assert [(each["interval"], each["cautions"]) for each in figures.values()] == [
        ((0, 9), []),
        (None, ["earlier runs shared their test episodes; for an interval, use a new folder"]),
        (None, []),
    ]


def test_where_no_step_was_counted_it_is_unknown_whether_the_target_was_reached():
    figures = summary({"target_return": 1}, a=[result(5, steps=0)], b=[FAILED])
    assert [each["reached_target"] for each in figures.values()] == [None, 0]
