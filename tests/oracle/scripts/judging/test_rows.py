import pytest

from refppo.oracle.report import Report
from refppo.oracle.scripts.judging.rows import check_rows
from refppo.oracle.scripts.record import Record
from tests.oracle.scripts.judging.paper_records import about, episode, names, told, training_on

RIGHT = Report(checked=["observations"])


def check(moments, *batches, **fields):
    return check_rows(Record(moments, [*map(training_on, batches or [moments])], **fields))


def ended(**flags):
    steps = episode(3)
    vars(steps[-1]).update(flags, place="a.py:7")
    return steps


def test_training_on_each_rollouts_own_steps_is_right():
    first, second = ended(terminated=True), episode(2, 0, 1, 1)
    assert check(first + second, first, second, has_time_limit=True) == RIGHT


@pytest.mark.parametrize(("number", "index"), [(0, 1), (1, 0)])
def test_an_action_on_an_earlier_observation_is_found_at_its_step(number, index):
    steps = episode(3, 2, number)
    steps[index].is_stale, steps[index].place = True, "a.py:7"
    report = check(steps)
    assert told(report) == [("stale-observation", "a.py:7", about(steps[index]))]
    assert report.checked == ["observations"]


def test_an_environments_very_first_observation_may_look_stale():
    steps = episode(3, 2)
    steps[0].is_stale = True
    assert check(steps) == RIGHT


def test_an_evaluation_may_act_on_stale_observations_and_reuse_a_seed():
    steps, evaluation = episode(3), episode(2, 1)
    steps[0].seed = evaluation[0].seed = 5
    evaluation[1].is_stale = True
    assert check(steps + evaluation, steps) == RIGHT


def test_a_step_that_two_updates_train_on_is_from_an_old_rollout():
    first, second = episode(3), episode(2, 0, 1, 1)
    report = check(first + second, first, second + first[1:])
    assert told(report) == [("old-rollout-trained", None, about(first[1]))]
    assert report.checked == ["observations"]


def test_an_observation_from_which_no_step_was_taken_may_be_in_two_updates():
    first, second = episode(3), episode(2, 0, 1, 1)
    last = first[-1].following
    assert check(first + second, [*first, last], [last, *second]) == RIGHT


@pytest.mark.parametrize(("flag", "has_time_limit"), [("terminated", False), ("truncated", True)])
def test_a_final_observation_that_is_trained_on_is_an_autoreset_row(flag, has_time_limit):
    steps = ended(**{flag: True})
    report = check(steps, [steps[0], steps[-1].following], has_time_limit=has_time_limit)
    assert told(report) == [("autoreset-row-trained", "a.py:7", about(steps[-1]))]


def test_final_observations_in_the_place_of_first_ones_are_a_shifted_column():
    steps = ended(terminated=True)
    report = check(steps, [each.following for each in steps])
    assert told(report) == [("column-off-by-one", "a.py:7", about(steps[-1]))]


def test_a_step_from_a_final_observation_is_past_the_episodes_end():
    steps = episode(4)
    steps[1].terminated, steps[1].place = True, "a.py:7"
    assert told(check(steps)) == [("stepped-past-episode-end", "a.py:7", about(steps[1]))]


def test_a_time_limit_that_the_real_environment_lacks_may_be_ignored():
    steps = episode(4)
    steps[1].truncated = True
    assert check(steps) == RIGHT
    assert names(check(steps, has_time_limit=True)) == ["stepped-past-episode-end"]


@pytest.mark.parametrize("seed", [0, 7])
def test_a_seed_that_comes_again_is_found_at_the_second_episode(seed):
    first, second, third = (episode(2, environment) for environment in range(3))
    first[0].seed, second[0].seed = seed, seed + 1
    assert check(first + second + third) == RIGHT
    third[0].seed = seed
    assert told(check(first + second + third)) == [("same-seed-everywhere", None, about(third[0], seed=seed))]
