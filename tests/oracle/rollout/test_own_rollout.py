"""refppo passes its own oracle."""

from examples.oracle.own_rollout import reports
from tests.oracle.rollout.collector import names


def test_refppo_passes_the_rollout_check_with_all_that_it_does_checked():
    found = reports()
    assert len(found) == 10
    for name, report in found.items():
        is_plain = "reward_moments" not in report.checked
        assert names(report) == ("" if is_plain else "rewards-scaled standardized-advantages"), str(report)
        expected = ["seeds: the rows are from one environment."] * name.startswith("one environment")
        assert report.not_checked == expected + ["reward_moments: pass reward_moments."] * is_plain
