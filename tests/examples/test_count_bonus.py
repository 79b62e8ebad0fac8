import pytest

import refppo
from examples import count_bonus


def walk(cells):
    episode = refppo.Episode()
    episode.add_env_reset(0)
    for step, cell in enumerate(cells, start=1):
        episode.add_env_step(cell, 0, 0.0, truncated=step == len(cells))
    return episode


def test_the_bonus_is_one_over_the_root_of_the_visits_in_this_rollout_and_all_earlier_ones():
    config = refppo.Config(num_envs=1, epochs=1, seed=0)
    trainer = refppo.Trainer(count_bonus.make_lake, config, signals=[count_bonus.CountBonus()])

    def bonuses(*walks):
        return [episode.signals["count"] for episode in trainer.update(map(walk, walks)).episodes]

    assert bonuses([1, 1, 1], [1, 2]) == pytest.approx([3 / 2, 1 / 2 + 1])
    assert bonuses([1] * 5, [3]) == pytest.approx([5 / 3, 1])


@pytest.mark.parametrize(
    ("first", "second", "runs", "p"), [(4, 0, 4, 2 / 70), (1, 3, 4, 34 / 70), (4, 3, 5, 1), (0, 0, 1, 1)]
)
def test_fishers_test_counts_the_tables_that_are_no_likelier_than_the_given_one(first, second, runs, p):
    assert count_bonus.fisher(first, second, runs) == pytest.approx(p)


def test_coverage_counts_only_cells_that_training_reached():
    result = count_bonus.trial(0, total_steps=1, num_envs=1, rollout_steps=100, epochs=1)
    assert 1 < result["cells"] < 40
    assert (result["first_goal"], result["goals"], result["solved"]) == (None, 0, False)


@pytest.mark.slow
@pytest.mark.parametrize("arm", ["count", "weak-curiosity"])
def test_with_a_bonus_five_seeds_find_the_goal_and_at_least_four_keep_to_it(arm):
    results = [count_bonus.trial(seed, **count_bonus.ARMS[arm]) for seed in range(5)]
    assert all(result["first_goal"] for result in results)
    assert sum(result["solved"] for result in results) >= 4
