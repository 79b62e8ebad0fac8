from refppo.runs.curves import curve_points

DIAGNOSTICS = {"policy_loss": 0, "value_loss": 2, "entropy": 3, "approximate_kl": 4, "clip_fraction": 5}


def test_a_rows_points_are_its_diagnostics_and_the_means_of_its_episodes():
    episodes = [{"total_reward": 1, "length": 10}, {"total_reward": 3, "length": 20}]
    row = DIAGNOSTICS | {"explained_variance": 6, "episodes": episodes, "evaluation": {"mean_return": 7}}
    more = {"explained_variance": 6, "return": 2, "episode_length": 15, "evaluated_return": 7}
    assert curve_points(row) == DIAGNOSTICS | more


def test_what_was_not_measured_is_left_out_and_not_drawn_as_zero():
    assert curve_points(DIAGNOSTICS | {"explained_variance": None, "episodes": []}) == DIAGNOSTICS


def test_a_null_evaluation_gives_no_point():
    row = DIAGNOSTICS | {"explained_variance": None, "episodes": [], "evaluation": None}
    assert curve_points(row) == DIAGNOSTICS
