from refppo.oracle.formulas.minibatches import MINIBATCHES
from tests.oracle.formulas import statistic_strangers
from tests.oracle.helpers import each, numbers, reproduced


@each(statistic_strangers.MINIBATCHES)
def test_the_named_variants_give_a_strangers_numbers(stranger):
    assert reproduced(*stranger)


def test_the_sizes_leave_a_remainder_or_none():
    assert (numbers(MINIBATCHES, "batch_size"), numbers(MINIBATCHES, "minibatch_size")) == (
        {64, 100},
        {4, 32},
    )
