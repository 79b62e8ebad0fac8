import struct

import numpy as np
import pytest

from refppo.oracle.scripts.record import Moment, Record
from refppo.oracle.scripts.watching.log import Batch, Log, key


@pytest.fixture
def log():
    return Log(Record())


def table(*numbers):
    """A row of three features for each number."""
    return np.outer(numbers, [0.1, 0.2, 0.3])


def give(log, *numbers):
    """An observation from each of so many environments."""
    moments = [Moment(environment, 0, 0) for environment in range(len(numbers))]
    for moment, row in zip(moments, table(*numbers)):
        log.give(moment, row)
    return moments


def step(log, *moments):
    for moment in moments:
        moment.following = Moment(moment.environment, 0, moment.step + 1)
        log.leave(moment)


def rows(log, *numbers):
    return log.rows(Batch(0, [table(*numbers)], []))


def test_a_new_log_has_seen_no_step_and_no_row(log):
    assert (log.steps, len(log.batch), log.batch.after) == (0, 0, [])


def test_batches_are_numbered_and_ordered_as_they_came(log):
    first, second = log.show([table(5, 6)]), log.show([table(1, 2, 3, 4)])
    assert [(each.number, len(each)) for each in (first, second)] == [(1, 2), (2, 4)]
    assert first < second
    assert not first < first
    assert max(first, second) is max(second, first) is second is log.batch


def test_a_key_is_the_hash_of_a_row_in_single_precision():
    assert key([0.1, 2, -3]) == hash(struct.pack("3f", 0.1, 2, -3))


def test_an_observation_is_known_by_its_numbers_in_single_precision(log):
    first, second = give(log, 1, 2)
    assert log.record.moments == [first, second]
    assert log.rows(log.show([table(2, 9, 1, 2).astype(np.float32)])) == [second, None, first, second]


def test_a_row_is_known_by_the_first_of_its_forms_that_is_known(log):
    first, second = give(log, 1, 2)
    assert log.rows(log.show([table(1, 8, 2, 7), table(9, 2, 1, 6)])) == [first, second, second, None]


def test_no_row_is_known_once_an_observation_repeats(log):
    give(log, 1, 2, 1)
    assert log.record.observations_repeat
    assert rows(log, 1, 2) == [None, None]


def test_an_observation_is_shown_when_a_network_gets_it_before_its_step(log):
    moments = give(log, 1, 2, 3)
    step(log, moments[1])
    log.show([table(9, 2, 3)])
    assert [each.shown for each in moments] == [False, False, True]


def test_a_batch_with_more_rows_than_there_are_environments_shows_nothing(log):
    moments = give(log, 1, 2)
    log.show([table(1, 2, 1)])
    assert not any(each.shown for each in moments)


def test_a_changed_observation_is_the_row_of_its_environment_in_the_batch_before_its_step(log):
    first, second = give(log, 1, 2)
    log.show([table(11, 12), table(21, 22)])
    step(log, second, first)
    log.show([table(13, 14)])
    assert rows(log, 12, 11, 21, 13) == [second, first, first, None]
    assert [(each.shown, each.is_stale) for each in (first, second)] == [(True, False)] * 2


def test_an_environment_that_was_reset_keeps_its_row(log):
    first, second = give(log, 1, 2)
    log.show([table(11, 12)])
    log.leave(first)
    step(log, second)
    log.match()
    assert rows(log, 11, 12) == [first, second]


def test_environments_that_were_reset_beside_those_of_the_batch_have_no_row(log):
    first, evaluated, last = give(log, 1, 2, 3)
    log.show([table(11, 13)])
    log.leave(evaluated)
    step(log, first, last)
    log.match()
    assert rows(log, 11, 13) == [first, last]


@pytest.mark.parametrize("numbers", [(11,), (11, 12, 13)])
def test_a_batch_of_another_size_than_the_environments_that_step_is_not_matched(log, numbers):
    moments = give(log, 1, 2)
    log.show([table(*numbers)])
    step(log, *moments)
    log.match()
    assert not any(rows(log, *numbers))


def test_a_step_is_matched_only_once(log):
    moments = give(log, 1, 2)
    log.show([table(11, 12)])
    step(log, *moments)
    log.show([table(13, 14)])
    log.match()
    assert rows(log, 13, 14) == [None, None]


def test_a_step_that_was_chosen_on_an_earlier_observation_is_stale(log):
    earlier = give(log, 1, 2)
    later = give(log, 3, 4)
    log.show([table(1, 4)])
    step(log, *later)
    log.match()
    assert [each.is_stale for each in later] == [True, False]
    assert rows(log, 1, 4) == [earlier[0], later[1]]


def test_an_observation_that_was_left_by_a_reset_is_not_stale(log):
    give(log, 1)
    [later] = give(log, 2)
    log.show([table(1)])
    log.leave(later)
    log.match()
    assert not later.is_stale


def test_two_steps_from_one_changed_row_leave_only_that_row_in_doubt(log):
    earlier = give(log, 1, 2)
    log.show([table(11, 12)])
    step(log, *earlier)
    later = give(log, 3, 4)
    log.show([table(11, 14)])
    step(log, *later)
    log.match()
    assert [each.is_stale for each in later] == [True, False]
    assert rows(log, 11, 12, 14) == [None, earlier[1], later[1]]


def test_each_batch_knows_the_latest_steps_in_the_order_of_their_environments(log):
    first, reset, last = give(log, 1, 2, 3)
    step(log, last, first)
    log.leave(reset)
    assert [log.show([table(7)]).after for _ in range(2)] == [[first, last]] * 2
    step(log, reset)
    assert log.show([table(8)]).after == [reset]
