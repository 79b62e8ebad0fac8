import pytest

from refppo.oracle.patches.sites import statements
from refppo.oracle.patches.source import Edit, Source
from refppo.oracle.patches.tracing import Kind, Scene, Value
from refppo.oracle.scripts.mending.evasions import evades

SCRIPT = """\
gamma, lam = 0.99, 0.95
decay = gamma * 0.5
class Buffer:
    rate: float = 0.25
    def fill(self, lam, gamma):
        total = 0.0
        return total + lam * gamma
buffer = Buffer(64, gamma, lam)
for step in range(8):
    carried = 0.0
    scaled = rewards[:, 2] * decay / (spread + 1e-5)
    clip_grad_norm_(weights)
    optimizer.step()
    weight = float(count)
def shrink(decay):
    return spread * gamma * decay
rewards = rewards + 1.0
def main():
    size = count * count
    scale = Parameter(spread)
    rate = decay * 0.5
    rewards = rewards.clip(-1, 1)
    first = last = rewards[-1]
    rewards = zeros(spread)
def square(lam):
    return lam * lam + lam
"""


def is_evasion(old, new):
    values = dict.fromkeys(["gamma", "lam", "decay", "spread"], Value(Kind.NUMBER))
    values["count"] = Value(Kind.INDEX)
    values["rewards"] = Value(Kind.NUMBER, (4, 3))
    source = Source(SCRIPT, Scene(values, {line: {*values} for line in range(1, 27)}))
    start = SCRIPT.index(old)
    *_, statement = (each for each in statements(source, ()) if start in range(*source.span(each.node)))
    return evades(statement, Edit(start, start + len(old), new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.95", "1"),
        ("gamma * 0.5", "0.5"),
        ("count * count", "count"),
        ("zeros(spread)", "ones(spread)"),
        ("Parameter(spread)", "spread"),
        ("carried = 0.0", "pass"),
        ("first = last = rewards[-1]", ""),
        ("0.25", "0.5"),
        ("64", "65"),
        ("range(8)", "range(9)"),
        ("lam)", "gamma)"),
        ("lam * gamma", "lam"),
        ("lam * gamma", "gamma"),
        ("gamma * decay\n", "gamma\n"),
        ("clip_grad_norm_(weights)", "pass"),
    ],
)
def test_another_setting_or_a_deleted_call_or_result_is_no_cure(old, new):
    assert is_evasion(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("decay * 0.5", "0.5 / decay"),
        ("float(count)", "0.5 * float(count)"),
        ("lam * lam", "1"),
        ("rewards = rewards.clip(-1, 1)", "pass"),
        ("rewards[-1]", "rewards[0]"),
        ("carried = 0.0", "carried += 0.0"),
        ("0.0\n        return", "1.0\n        return"),
        ("carried = 0.0", "carried = 1.0"),
        ("range(8)", "reversed(range(8))"),
        ("2] * decay", "1]"),
        ("1e-5", "1e-8"),
        ("rewards[:, 2]", "0"),
        ("spread * gamma", "spread"),
        ("lam * gamma", "lam / gamma"),
        ("optimizer", "other"),
        ("rewards + 1.0", "rewards - 1.0"),
    ],
)
def test_other_arithmetic_may_be_edited(old, new):
    assert not is_evasion(old, new)
