import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from refppo.core.masks import find_masks
from tests.core.helpers import near, scripted, small_policy, small_trainer
from tests.environments import Scripted, Showing
from tests.helpers import refuses

NONE_GIVEN = (
    "here: this agent was trained with masks, and got none; "
    "give act an info that holds one as its second argument, such as {'action_mask': env.action_masks()}"
)


def test_masks_are_found_under_either_name_in_the_info_and_the_observation():
    assert find_masks({"action_masks": 1, "other": 2}, {"action_mask": 3, "action_masks": None}) == [3, 1]


class Asked(Scripted):
    def action_masks(self):
        return [0, 1]


def in_observation():
    space = spaces.Dict(action_mask=spaces.MultiBinary(2))
    return Showing(space, {"action_mask": np.int8([0, 1])})


@pytest.mark.parametrize("make", [Asked, in_observation, lambda: Scripted(info={"action_masks": [0, 1]})])
def test_every_form_is_obeyed_when_acting_and_when_learning(make):
    trainer = small_trainer(make, num_envs=1)
    assert [trainer.step().entropy, trainer.update(trainer.collect()).entropy] == near([0, 0])
    assert trainer.collector.players[0].environment.unwrapped.actions == [1] * 8


def test_episodes_keep_each_of_several_masks():
    info = {"action_mask": [1, 1, 0], "action_masks": [0, 1, 1]}
    trainer, environment = scripted(action_space=spaces.Discrete(3), info=info)
    episodes = trainer.collect()
    assert (episodes[0].infos[0], environment.actions) == (info, [1] * 4)


@pytest.mark.parametrize("key", ["mask", "legal_moves", "Valid", "avail_actions", "allowed"])
def test_what_may_be_a_mask_under_another_name_is_refused_unless_a_mask_is_given(key):
    masking = small_policy().masking
    remedy = "give the legal actions as 'action_mask', or rename it if it is no such mask"
    for given in [({key: [0, 1]}, {}), (0, {7: 7, key: [0, 1]})]:
        with refuses(f"here: '{key}' looks like a mask of the actions, and would be ignored; {remedy}"):
            masking.require(*given, "here")
    assert masking.find(0, {key: [0, 1], "action_mask": [1, 0]}, "here") == [[1, 0]]
    assert masking.find(0, {key: [0, 1, 1], "lamps": [0, 1]}, "here") == []


def test_such_a_refusal_names_the_step():
    with pytest.raises(ValueError, match=r"^episode env0-seed\d+, step 0: 'mask' looks like"):
        scripted(info={"mask": [0, 1]})


def masking_after(*infos):
    """Of a policy that has learnt from a step with each of these infos, and then from a fresh episode."""

    class Changing(Scripted):
        def observe(self):
            self.info = infos[self.time] if self.time < len(infos) else {}
            return super().observe()

    trainer = small_trainer(lambda: Changing(([0] * len(infos), (True, False))), rollout_steps=len(infos))
    trainer.step()
    return trainer.policy.masking


def test_after_training_with_masks_one_is_required():
    masking = masking_after({"action_mask": [1, 1]}, {"action_mask": [0, 1]})
    for info in [None, {}]:
        with refuses(NONE_GIVEN):
            masking.require(0, info, "here")
    assert masking.require({"action_mask": [1, 0]}, None, "here") == [[1, 0]]


def test_if_some_steps_had_no_mask_it_is_enough_to_give_the_info():
    masking = masking_after({}, {"action_mask": [0, 1]})
    assert masking.require(0, {}, "here") == []
    with refuses(NONE_GIVEN):
        masking.require(0, None, "here")


@pytest.mark.parametrize("info", [{}, {"action_mask": [1, 1]}])
def test_none_is_required_if_nothing_was_ever_forbidden(info):
    assert masking_after(info).require(0, None, "here") == []


def test_a_bare_mask_in_place_of_the_info_is_refused():
    with refuses("here: the info is a ndarray; give a mask as {'action_mask': flags}"):
        small_policy().masking.require(0, np.ones(2), "here")


NESTED = spaces.Tuple([spaces.Dict({1: spaces.Dict(action_mask=spaces.MultiBinary(2))})])


@pytest.mark.parametrize(
    ("make", "sign"),
    [
        (lambda: gymnasium.wrappers.FlattenObservation(in_observation()), "Showing has 'action_mask'"),
        (lambda: Showing(NESTED, ({1: {"action_mask": np.int8([0, 1])}},)), "Showing has 'action_mask'"),
        (type("Own", (Scripted,), {"valid_action_mask": list}), "Own has 'valid_action_mask'"),
    ],
)
def test_an_environment_that_seems_to_have_a_mask_but_gives_none_is_refused(make, sign):
    with refuses(
        f"{sign}, but no mask reaches the agent; give it from a method action_masks(), "
        "or as 'action_mask' in the info or at the top of a Dict observation, unflattened"
    ):
        small_trainer(make, num_envs=1)


@pytest.mark.parametrize("members", [{"action_masks": lambda self: None}, {"wall_mask": 0}])
def test_a_method_may_give_no_mask_and_other_masks_are_of_no_concern(members):
    assert small_trainer(type("Own", (Scripted,), members)).step().steps == 8
