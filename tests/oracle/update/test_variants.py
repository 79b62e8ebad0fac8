import pytest

from refppo.oracle.diagnosis import explain
from refppo.oracle.formulas import CHECKS
from refppo.oracle.update import VARIANTS
from refppo.oracle.update.stages import STAGES, Expectation
from refppo.oracle.update.step import Part
from refppo.oracle.update.variants import EPOCH
from tests.oracle.update.helpers import assert_named, found_for, trials_of
from tests.oracle.update.strangers import CASES, QUIRKS, Stranger

OURS = {variant.name for variant in VARIANTS} | {"mask-missing-in-update", "clipped-action-stored"}
ROWS = [(title, row) for title, rows in QUIRKS.items() for row in rows]


@pytest.mark.parametrize(("title", "quirks"), [row for row in ROWS if OURS & set(Stranger(row[1]).quirks)])
def test_each_variant_of_the_update_gives_the_numbers_of_torch_code_that_has_it(title, quirks):
    assert_named(title, quirks)


def test_erased_advantages_are_described_as_an_update_shows_them():
    [form], *_ = explain(trials_of("policy_loss", "normalise-wrong-axis"))
    assert form.variant.message.startswith("Every advantage is 0 when it reaches the loss")


def test_the_list_for_explain_has_the_new_variants_and_no_borrowed_one():
    known = {variant for formulas in CHECKS.values() for formula in formulas for variant in formula.variants}
    offered = {
        form.variant
        for stage in STAGES.values()
        for form in Expectation(stage, CASES["gaussian"]["plain"], {}, {}).forms({})
    }
    assert set(VARIANTS) == offered - known
    assert "remainder-merged" not in [variant.name for variant in CHECKS["minibatches"][0].variants]


@pytest.mark.parametrize(
    ("quirk", "cuts", "used"), [("remainder-merged", [3, 6], 10), ("remainder-filled", [3, 6, 9], 12)]
)
def test_ten_samples_in_threes(quirk, cuts, used):
    case = CASES["categorical"]["plain"]
    plan = Part(EPOCH, found_for(quirk, case), {"batch_size": 10, "minibatch_size": 3})
    assert (list(plan("cuts")), plan("samples_used")) == (cuts, used)


def test_adams_epsilon_may_be_any_power_of_ten_above_the_usual_one_up_to_a_thousandth():
    [variant] = [variant for variant in VARIANTS if variant.name == "adam-epsilon"]
    assert [form["epsilon"] for form in variant.change()] == [1e-3, 1e-4, 1e-5, 1e-6, 1e-7]
