import pytest

from refppo.oracle.report import Report
from refppo.oracle.scripts.judging.minibatches import Epoch, _excess, check_minibatches, first_epoch
from refppo.oracle.scripts.record import Record
from tests.oracle.scripts.judging.paper_records import episode, names, told, training_on

RIGHT = Report(checked=["minibatches"])


def check(steps, *minibatches, **fields):
    """One update, whose minibatches are given by the indices of their steps."""
    rows = [[steps[index] for index in each] for each in minibatches]
    return check_minibatches(Record(steps, [training_on(steps, *rows)], **fields))


def check_updates(*plans):
    """A plan has, for each epoch of an update, a letter for the minibatch of each step."""
    record = Record()
    for number, epochs in enumerate(plans):
        steps = episode(len(epochs[0]), 0, number, number)
        minibatches = [
            [step for step, own in zip(steps, letters) if own == letter]
            for letters in epochs
            for letter in sorted(set(letters))
        ]
        record.moments += steps
        record.updates.append(training_on(steps, *minibatches))
    return check_minibatches(record)


def counts(name, steps, size, used):
    return [(name, None, {"steps": steps, "minibatch_size": size, "used_in_an_epoch": used})]


def test_an_epoch_ends_before_the_minibatch_in_which_a_step_comes_again():
    a, b, c, d = steps = episode(4)
    [stranger] = episode(1, 1)
    update = training_on(steps, [b, None, a], [c, stranger, None], [d, stranger, b], [a])
    assert first_epoch(update, steps) == Epoch(steps, {a: 0, b: 0, c: 1}, [d, b])


def test_an_epoch_ends_at_a_minibatch_that_has_one_step_twice():
    a, b, c = steps = episode(3)
    assert first_epoch(training_on(steps, [a], [b, c, b]), steps) == Epoch(steps, {a: 0}, [b, c, b])


def test_an_update_in_which_no_step_comes_again_is_one_epoch():
    a, b, c = steps = episode(3)
    assert first_epoch(training_on(steps, [a, c], [b]), steps) == Epoch(steps, {a: 0, c: 0, b: 1}, [])


def test_an_epoch_with_every_step_once_is_right():
    assert check(episode(5), [0, 3, 4], [2, 1], [4, 1, 0]) == RIGHT


def test_fewer_steps_left_out_than_a_minibatch_holds_are_a_dropped_remainder():
    report = check(episode(8), [0, 3, 7], [2, 1, 6], [0, 1])
    assert told(report) == counts("remainder-dropped", 8, 3, 6)
    assert report.checked == ["minibatches"]


def test_a_whole_minibatch_of_steps_left_out_is_a_fault():
    assert told(check(episode(8), [0, 3, 7], [2, 1], [0, 1, 2])) == counts("minibatch-coverage", 8, 3, 5)


def test_steps_that_are_left_over_and_topped_up_with_others_are_a_filled_remainder():
    assert told(check(episode(5), [0, 3, 4], [2, 1, 0])) == counts("remainder-filled", 5, 3, 3)


def test_steps_that_are_left_over_and_topped_up_with_themselves_are_a_filled_remainder():
    assert told(check(episode(5), [0, 3, 4], [2, 1, 2])) == counts("remainder-filled", 5, 3, 3)


def test_a_remainder_is_filled_though_it_lacks_the_step_with_no_successor():
    assert names(check(episode(6), [0, 3, 4], [2, 1, 0])) == ["remainder-filled"]


def test_a_step_whose_successor_is_not_in_the_rollout_may_be_in_no_minibatch():
    assert check(episode(4), [0, 1, 2], [2, 0, 1]) == RIGHT


@pytest.mark.parametrize("change", [{"shown": False}, {"following": None}])
def test_a_step_that_was_not_recognised_or_led_nowhere_may_be_in_no_minibatch(change):
    steps = episode(4)
    assert names(check(steps, [0, 2, 3], [3, 0, 2])) == ["remainder-dropped"]
    vars(steps[1]).update(change)
    assert check(steps, [0, 2, 3], [3, 0, 2]) == RIGHT


def test_a_step_that_a_later_epoch_uses_was_not_left_out_on_purpose():
    assert names(check(episode(4), [0, 1, 2], [2, 0, 1], [3, 0, 1])) == ["remainder-dropped"]


@pytest.mark.parametrize(
    ("size", "name"), [(4, "minibatch-coverage"), (5, "remainder-dropped")], ids=["half", "under half"]
)
def test_beside_excused_steps_a_remainder_is_under_half_a_minibatch(size, name):
    steps = episode(size + 6)
    for step in steps[-4:]:
        step.shown = False
    assert names(check(steps, range(size), range(size))) == [name]


def test_only_the_last_update_may_stop_in_the_middle_of_its_first_epoch():
    first, second = episode(6), episode(6, 0, 1, 1)
    third = episode(6, 0, 2, 2)
    updates = [training_on(first, first), training_on(second, second), training_on(third, third[:2])]
    assert check_minibatches(Record(first + second + third, updates)) == RIGHT
    updates[1] = training_on(second, second[:2])
    report = check_minibatches(Record(first + second + third, updates))
    assert told(report) == counts("minibatch-coverage", 6, 2, 2)


def test_an_update_that_trains_only_the_critic_has_no_epoch_to_judge():
    first, second = episode(3), episode(3, 0, 1, 1)
    assert (
        check_minibatches(Record(first + second, [training_on(first), training_on(second, second)])) == RIGHT
    )


def test_the_excess_is_the_neighbours_that_share_a_minibatch_less_those_expected_by_chance():
    a, b, c, d, left_out = steps = episode(5)
    epoch = Epoch(steps, {a: 0, b: 0, c: 0, d: 1}, [])
    chance = (3 / 4) ** 2 + (1 / 4) ** 2
    assert _excess(epoch, [a, left_out, b, c, d]) == 2 - 3 * chance
    assert _excess(epoch, [a, d, b, c]) == 1 - 3 * chance


def test_minibatches_in_the_order_of_time_are_found_from_32_steps_on():
    report = check_updates(["a" * 16 + "b" * 16])
    assert (told(report), report.checked) == ([("minibatches-not-shuffled", None, {})], ["minibatches"])
    assert check_updates(["a" * 16 + "b" * 15]) == RIGHT


def test_the_steps_of_all_updates_count_together_as_evidence_of_no_shuffle():
    assert names(check_updates(*[["a" * 8 + "b" * 8]] * 2)) == ["minibatches-not-shuffled"]


def interleaved(environments, length):
    columns = [episode(length, environment) for environment in range(environments)]
    return [step for row in zip(*columns) for step in row]


def test_minibatches_that_are_each_one_environment_are_not_shuffled():
    assert names(check(interleaved(2, 16), range(0, 32, 2), range(1, 32, 2))) == ["minibatches-not-shuffled"]


def test_minibatches_that_are_each_one_moment_of_all_environments_are_not_shuffled():
    assert names(check(interleaved(16, 2), range(16), range(16, 32))) == ["minibatches-not-shuffled"]


def test_a_shuffle_may_have_an_excess_of_a_third_of_its_steps_and_no_more():
    # Of 17 pairs of neighbours, chance puts 8.5 in one minibatch. These have 15 and 14.
    fifteen, fourteen = ["aaaabbbbbbbbbaaaaa"], ["aaaabbbbaaaaabbbbb"]
    assert check_updates(fifteen, fourteen) == RIGHT
    assert names(check_updates(fifteen, fifteen)) == ["minibatches-not-shuffled"]


def test_one_minibatch_of_all_steps_needs_no_shuffle():
    assert check_updates(*[["a" * 32] * 2] * 2) == RIGHT


def test_the_order_of_a_recurrent_policys_steps_is_not_judged():
    assert check(episode(32), range(16), range(16, 32), is_recurrent=True) == RIGHT


def test_the_order_is_judged_after_a_convention_but_not_after_a_fault_in_coverage():
    minibatches = range(16), range(16, 32), range(16)
    assert names(check(episode(40), *minibatches)) == ["remainder-dropped", "minibatches-not-shuffled"]
    assert names(check(episode(50), *minibatches)) == ["minibatch-coverage"]


MIXED, REMIXED = "aabb" * 4, "abba" * 4


def test_second_epochs_that_all_repeat_a_minibatch_show_one_shuffle_for_each_update():
    swapped = "bbaa" * 4
    assert told(check_updates([MIXED, MIXED], [MIXED, swapped], [MIXED])) == [("shuffled-once", None, {})]


def test_a_repeated_minibatch_may_hold_a_single_step():
    letters = "a" + "bbcc" * 4
    assert names(check_updates([letters] * 2, [letters] * 2)) == ["shuffled-once"]


def test_a_repeated_minibatch_in_only_one_update_may_be_chance():
    assert check_updates([MIXED, MIXED], [MIXED]) == RIGHT
    assert check_updates([MIXED, MIXED], [MIXED, REMIXED]) == RIGHT


EVEN, ODD = range(0, 32, 2), range(1, 32, 2)


@pytest.mark.parametrize(
    ("minibatches", "name"),
    [
        ((ODD, EVEN), "sequence-minibatches"),
        ((EVEN, ODD, ODD), "sequence-minibatches"),
        ((EVEN, ODD, EVEN), "minibatches-not-shuffled"),
    ],
)
def test_whole_environments_in_a_drawn_order_are_a_convention(minibatches, name):
    assert names(check(interleaved(2, 16), *minibatches)) == [name]


def test_one_update_with_a_drawn_order_shows_it_but_all_must_have_whole_environments():
    def check_both(second):
        record = Record()
        for number, minibatches in enumerate([(EVEN, ODD), second]):
            steps = [
                each for row in zip(*(episode(16, own, number, number) for own in range(2))) for each in row
            ]
            record.moments += steps
            record.updates.append(
                training_on(steps, *([steps[index] for index in each] for each in minibatches))
            )
        return names(check_minibatches(record))

    assert check_both((ODD, EVEN)) == ["sequence-minibatches"]
    assert check_both((range(16, 32), range(16))) == ["minibatches-not-shuffled"]
