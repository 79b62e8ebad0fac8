import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refppo.oracle.adapter import as_seen
from refppo.oracle.cases import make_cases, settings
from refppo.oracle.formulas.minibatches import MINIBATCHES
from refppo.oracle.functions import check_function
from tests.oracle.formulas import statistic_strangers
from tests.oracle.formulas.statistic_strangers import sliced
from tests.oracle.helpers import each, forms_of, reproduced


def read(minibatches, batch_size, epochs=1):
    results = MINIBATCHES.read(minibatches, {"batch_size": batch_size, "minibatch_size": 2, "epochs": epochs})
    return dict(zip(MINIBATCHES.outputs, results, strict=True))


@each(statistic_strangers.MINIBATCHES)
def test_the_named_variants_give_a_strangers_numbers(stranger):
    assert reproduced(*stranger)


def test_the_sizes_give_many_minibatches_or_few_and_a_last_one_that_is_full_or_not():
    splits = [divmod(case["batch_size"], case["minibatch_size"]) for case in settings(MINIBATCHES)]
    assert sorted(splits) == [(2, 0), (3, 4), (16, 0), (25, 0)]


@given(st.integers(0, 2**32 - 1), st.sampled_from(settings(MINIBATCHES)))
def test_a_fair_shuffle_counts_as_one(seed, sizes):
    total, size = sizes["batch_size"], sizes["minibatch_size"]
    order = np.random.default_rng(seed).permutation(total)
    assert read(np.split(order, range(size, total, size)), total)["shuffled"]


@pytest.mark.parametrize(
    ("minibatches", "shuffled"),
    [
        (
            [[0, 1, 2, 6, 7], [3, 4, 5, 11], [8, 9, 10]],
            True,
        ),  # 7 of 12 have the next beside them; chance is 5
        ([[0, 1, 2, 6], [3, 4, 5, 11], [7, 8, 9, 10]], True),  # 7, and chance is 4
        ([[0, 1, 2, 3], [4, 5, 6, 11], [7, 8, 9, 10]], False),  # 8, which is a third of all above chance
    ],
)
def test_neighbours_may_stay_together_somewhat_more_often_than_by_chance(minibatches, shuffled):
    assert read(minibatches, 12)["shuffled"] == shuffled


def test_every_epoch_must_be_right_and_not_only_the_first():
    fair, again, in_order = [[0, 3], [1, 5], [2, 4]], [[0, 5], [1, 3], [2, 2]], [[0, 1], [2, 3], [4, 5]]
    assert not read(fair + again, 6, epochs=2)["all_distinct"]
    assert not read([*sliced(64, 4), *np.arange(64).reshape(-1, 4)], 64, epochs=2)["shuffled"]
    assert not read(fair + in_order + fair, 6, epochs=3)["shuffled_anew"]


def test_a_remainder_may_be_merged_or_kept_apart_but_a_whole_minibatch_may_not():
    assert read([[0, 3], [1, 2, 4]], 5)["right_size"]
    assert read([[0, 3], [1, 4], [2]], 5)["right_size"]
    assert not read([[0, 3, 1, 2]], 4)["right_size"]


def test_one_minibatch_is_not_taken_for_a_list_of_epochs():
    assert read([[2, 0, 1]], 3)["samples_used"] == 3


def test_two_epochs_may_be_a_list_each():
    assert read([[[0, 2], [1]], [[0], [1, 2]]], 3, epochs=2)["samples_used"] == 3


def test_a_function_that_asks_for_epochs_is_given_three():
    case, gaps = as_seen(MINIBATCHES, make_cases(MINIBATCHES, 0)[0], ["epochs"])
    assert (case["epochs"], gaps) == (3, [])


def test_a_function_that_seeds_its_own_generator_conforms_and_is_told_how_to_show_more():
    report = check_function("minibatches", sliced)
    gap = "Whether each epoch is shuffled anew: "
    gap += "ask for epochs, and return the minibatches of all of them in turn."
    assert (report.verdict, report.not_checked) == ("conforms", [gap])


def test_a_case_that_names_no_epochs_has_one_so_that_none_can_repeat():
    case = make_cases(MINIBATCHES, 0)[0]
    assert forms_of(MINIBATCHES, "shuffled-once", case, "shuffled_anew") == [True]
    assert all(forms_of(MINIBATCHES, "minibatches-not-shuffled", case, "shuffled_anew"))
