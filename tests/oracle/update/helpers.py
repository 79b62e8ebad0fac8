from refppo.oracle.diagnosis import explain
from refppo.oracle.update.answers import ask
from refppo.oracle.update.stages import STAGES, Expectation, make_trial
from tests.oracle.update.strangers import CASES, Stranger


def found_for(quirks, case):
    """The first form of each of these variants, as if its stage had found it."""
    found = {}
    for name in quirks.split():
        stage = next(stage for stage in STAGES.values() if name in stage.variants.split())
        expectation = Expectation(stage, case, found, {})
        found = expectation.with_found((next(f for f in expectation.forms({}) if f.variant.name == name),))
    return found


def trials_of(title, description, keys=None):
    stranger, stage = Stranger(description, keys), STAGES[title]
    cases = CASES[stranger.policy]
    earlier = " ".join(name for name in stranger.quirks if name not in stage.variants.split())
    found = found_for(earlier, cases["plain"])
    return [
        make_trial(stage, name, cases[name], found, ask(stranger, name, cases[name]))
        for name in stage.cases.split()
    ]


def assert_named(title, description, keys=None):
    """That this stage, by itself, names just those of the stranger's quirks that are its own."""
    best, *_ = explain(trials_of(title, description, keys))
    own = set(Stranger(description).quirks) & set(STAGES[title].variants.split())
    assert {form.variant.name for form in best} == own
    assert own or not description.partition("@")[0]
