import pytest

from refppo import oracle
from tests.oracle.formulas.reported_bugs import BUGS
from tests.oracle.helpers import names

QUICK = {
    "no shift by one",
    "the score after the end",
    "the pad token is EOS",
    "rewards of tool tokens",
    "log-softmax in bfloat16",
}
each_bug = pytest.mark.parametrize(
    "bug",
    [
        pytest.param(bug, id=name, marks=[] if name in QUICK else pytest.mark.slow)
        for name, bug in BUGS.items()
    ],
)


def checked(bug, twin):
    options = dict(bug.options)
    return oracle.check_function(bug.check, twin, framework="torch", expect=bug.meant.split(), **options)


@each_bug
def test_the_right_twin_follows_just_the_conventions_that_it_means_to(bug):
    report = checked(bug, bug.right)
    assert report.ok
    assert sorted(names(report)) == sorted(bug.meant.split())


@each_bug
def test_the_faulty_twin_is_rejected_and_its_bug_is_named(bug):
    report = checked(bug, bug.faulty)
    assert not report.ok
    assert set(names(report)) - {*bug.meant.split(), "not-as-expected"} == set(bug.shows.split())
