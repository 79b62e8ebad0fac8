import numpy as np
import pytest

from refppo import oracle
from refppo.oracle.diagnosis import UNEXPLAINED
from tests.oracle.rollout.collector import collect, names, some


@pytest.mark.parametrize(("kind", "tolerance"), [("discrete", 1e-4), ("continuous", 1e-3)])
@pytest.mark.parametrize(("share", "ok"), [(0.995, True), (-1.005, False), (np.nan, False)])
def test_a_ratio_may_be_off_by_float32_noise_and_no_more(kind, tolerance, share, ok):
    script, stored = collect(kind=kind, steps=2)
    log_probs = stored["old_log_probs"] + np.array([share, 0, 0]) * tolerance
    assert oracle.check_rollout(script, **some(stored, "old_log_probs"), log_probs=log_probs).ok == ok


def test_an_error_with_no_known_cause_is_unexplained():
    script, stored = collect(steps=2)
    report = oracle.check_rollout(script, **some(stored, ""), episode_returns=[99])
    assert (report.verdict, names(report)) == ("unexplained", "unexplained")
    assert report.findings[0].message == UNEXPLAINED
