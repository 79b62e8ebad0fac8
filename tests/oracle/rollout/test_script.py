import copy
import pickle

import pytest

from refppo import oracle


def first_observation(script):
    return script.make().reset()[0].tolist()


def test_a_script_is_discrete_and_has_the_seed_0_unless_told_otherwise():
    assert oracle.Script().actions == "discrete"
    same, other = (first_observation(oracle.Script(seed=seed)) for seed in (0, 1))
    assert first_observation(oracle.Script()) == same != other


def test_an_unknown_kind_of_action_is_refused():
    with pytest.raises(oracle.InputError) as caught:
        oracle.Script("box")
    assert str(caught.value) == "unknown kind of actions 'box': choose from discrete, masked, continuous"


def test_copies_of_an_environment_or_its_factory_write_to_the_one_log():
    script, other = oracle.Script(), oracle.Script()
    original = script.make({"worker": 1}, render_mode=None)
    original.reset()
    copy.deepcopy(original).reset()
    pickle.loads(pickle.dumps(script.make))().reset()
    assert [entry.environment for entry in script.log] == [0, 1, 2]
    assert other.log == []


def test_a_script_is_refused_where_its_log_is_out_of_reach():
    pickled = pickle.dumps(oracle.Script())
    with pytest.raises(oracle.InputError) as caught:
        pickle.loads(pickled)
    assert (
        str(caught.value) == "a script cannot leave its process: make the adapter step its environments there"
    )


def test_a_seed_that_is_none_is_refused():
    with pytest.raises(oracle.InputError, match="the seed is None"):
        oracle.Script(seed=None)
