"""refppo passes its own oracle."""

from examples.oracle.own_rollout import reports
from tests.oracle.rollout.collector import names

STAGES = {"fillers", "seeds", "rewards", "flags", "next_observations", "values", "advantages", "actions"}
STAGES |= {"first_ratio", "episode_returns", "reward_moments", "observation_moments"}


def test_refppo_passes_the_rollout_check_and_the_usual_cases_leave_nothing_unchecked():
    found = reports()
    for report in found.values():
        assert set(names(report).split()) <= {"rewards-scaled", "standardized-advantages"}, str(report)
    for case in ("masked, rollout 2", "continuous, rollout 2"):
        assert (set(found[case].checked), found[case].not_checked) == (STAGES, [])
    for case in ("discrete, rollout 2", "lstm, rollout 2"):  # with no scaler
        assert (found[case].verdict, found[case].not_checked) == (
            "conforms",
            ["reward_moments: pass reward_moments."],
        )
    for case in ("second signal, rollout 2", "lstm, normalised, rollout 1"):
        assert set(found[case].checked) == STAGES
