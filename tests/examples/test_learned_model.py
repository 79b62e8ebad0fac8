import gymnasium
import pytest

import refppo
from examples import learned_model


def test_only_a_termination_is_labelled_and_no_transition_joins_two_episodes():
    episodes = []
    for observations, ending in [([0.0, 1.0, 3.0], "terminated"), ([10.0, 14.0], "truncated")]:
        episode = refppo.Episode()
        episode.add_env_reset(observations[0])
        for observation in observations[1:]:
            episode.add_env_step(observation, 1, 0.5, **{ending: observation == observations[-1]})
        episodes.append(episode.to_numpy())
    columns = [column.tolist() for column in learned_model.transitions(episodes)]
    assert columns == [[0, 1, 10], [1, 1, 1], [1, 2, 4], [0.5, 0.5, 0.5], [0, 1, 0]]


def test_pushed_one_way_the_learned_pole_falls_within_two_steps_of_the_real_one():
    model = learned_model.fit(learned_model.record(1000, seed=0), seed=0, iterations=300)
    real = gymnasium.make("CartPole-v1")
    learned = learned_model.Learned(model, [real.reset(seed=0)[0]])
    learned.reset()
    lengths = [next(step for step in range(1, 50) if env.step(1)[2]) for env in (learned, real)]
    assert abs(lengths[0] - lengths[1]) <= 2


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_a_policy_trained_only_in_the_model_balances_the_real_pole(seed):
    assert learned_model.main(seed) >= 195
