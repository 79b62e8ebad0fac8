"""refppo, trained for real, passes the probes."""

import pytest

from examples.oracle import own_probes
from refppo import oracle


def test_refppo_learns_the_reward_probe():
    others = ["credit", "discount", "time-limit", "continuous", "masks", "memory"]
    report = oracle.check_trainer(own_probes.train, skip=others)
    assert (report.verdict, report.checked) == ("conforms", ["reward"])


@pytest.mark.slow
def test_refppo_passes_every_probe():
    report = own_probes.reports()["probes"]
    report.assert_ok()
    assert report.not_checked == []
