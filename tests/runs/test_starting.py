import math
import sys
from functools import partial
from pathlib import Path

import pytest
from torch import nn

from refppo import Curiosity, InputError, save, start_from
from refppo.runs.starting import new_settings
from refppo.runs.training import open_run
from tests.core.helpers import near, small_trainer, weights
from tests.environments import Drift
from tests.helpers import refuses
from tests.runs.helpers import Ones, Unusual, encoder, forge, logged_steps, outcome, resume, train

BOX = partial(Drift, continuous=True)
TASK = {"env_kwargs": {"length": 3}, "eval_env": "tests.environments:Drift", "eval_env_kwargs": {"length": 2}}
TASK |= {"eval_max_steps": 7, "target_return": 99}


def state(module):
    return {name: tensor.tolist() for name, tensor in module.state_dict().items()}


def saved(folder, *arguments, **settings):
    trainer = small_trainer(*arguments, learning_rate=0.1, **settings)
    trainer.step()
    save(trainer, folder)
    return trainer


def test_a_new_run_begins_at_step_0_with_the_agent_and_normalisers_and_leaves_the_old_one(tmp_path):
    old = train(tmp_path / "old", curiosity=1, encoder="tests.runs.helpers:encoder", memory_size=2)
    before = outcome(tmp_path / "old")
    with open_run(tmp_path / "new", {"init": tmp_path / "old", "gamma": 0.5, "seed": 1}) as new:
        assert state(new.trainer.policy) == state(old.trainer.policy)
        assert state(new.trainer.ledger) == state(old.trainer.ledger)
        assert not new.trainer.optimizer.state
        list(new)
    assert (logged_steps(tmp_path / "new"), outcome(tmp_path / "old")) == ([8, 16, 24], before)


def test_such_a_run_resumes_from_its_own_checkpoint(tmp_path):
    train(tmp_path / "old", seed=1)
    train(tmp_path / "whole", init=str(tmp_path / "old"))
    train(tmp_path / "broken", 1, init=str(tmp_path / "old"))
    (tmp_path / "old").rename(tmp_path / "gone")
    resume(tmp_path / "broken")
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")


@pytest.mark.parametrize("env", [{}, {"env": "tests.environments:Drift"}])
def test_all_settings_but_the_seed_are_inherited_and_arguments_change_key_by_key(tmp_path, env):
    old = train(tmp_path, 1, **TASK).settings
    assert old.init is None
    new = new_settings({"init": tmp_path, "epochs": 9, "env_kwargs": {"continuous": False}, **env})
    changes = {"init": str(tmp_path), "seed": None, "epochs": 9}
    assert dict(new) == dict(old) | changes | {"env_kwargs": {"length": 3, "continuous": False}}


def test_another_environment_inherits_nothing_of_the_old_task(tmp_path):
    train(tmp_path, 1, gamma=0.5, seed=1, **TASK)
    new = dict(new_settings({"init": tmp_path, "env": "CartPole-v1"}))
    assert (new["gamma"], [name for name in [*TASK, "seed"] if new[name]]) == (0.5, [])


@pytest.mark.parametrize(
    ("name", "code", "flag"), [("env", "os:mkdir", "ENV"), ("encoder", "os:mkdir", "--encoder")]
)
def test_code_that_only_the_old_run_names_must_be_named_again(tmp_path, name, code, flag):
    train(tmp_path, 1)
    forge(tmp_path, **{name: code})
    with pytest.raises(InputError, match=f"if you trust that, give {code} as {flag}$"):
        new_settings({"init": tmp_path})
    assert getattr(new_settings({"init": tmp_path, name: code}), name) == code


@pytest.mark.parametrize("name", ["env_kwargs", "eval_env_kwargs"])
def test_new_arguments_for_trusted_code_need_no_naming(project, name):
    Path("mine.py").write_text("from tests.environments import Drift")
    train(Path("old"), 1, env="mine:Drift")
    del sys.modules["mine"]
    assert getattr(new_settings({"init": "old", name: {"length": 9}}), name) == {"length": 9}


def test_spaces_that_do_not_fit_are_refused_by_name(tmp_path):
    saved(tmp_path)
    with refuses(
        "the environment has the action space Box(-1.0, 1.0, (1,), float32), but the policy needs Discrete(3)"
    ):
        start_from(small_trainer(BOX, num_envs=1), tmp_path)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("hidden_sizes", (3,), (4,)),
        ("memory_size", 0, 2),
        ("activation", "tanh", "relu"),
        ("normalize_observations", True, False),
        ("scale_actions", True, False),
    ],
)
def test_a_setting_that_would_make_another_agent_of_the_weights_is_refused(tmp_path, name, old, new):
    saved(tmp_path, BOX)
    with refuses(
        f"the agent in {tmp_path} has {name} {old!r}, not {new!r}; use its value, or train from scratch"
    ):
        start_from(small_trainer(BOX, **{name: new}), tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [(nn.Tanh(), None, "an encoder; give the same one"), (None, nn.Tanh(), "no encoder; leave yours out")],
)
def test_an_encoder_can_neither_come_nor_go(tmp_path, old, new, word):
    saved(tmp_path, encoder=old)
    with refuses(f"the agent in {tmp_path} has {word}"):
        start_from(small_trainer(encoder=new), tmp_path)


def test_an_encoder_that_depends_on_the_seed_beyond_its_weights_needs_that_seed(tmp_path):
    old = saved(tmp_path, encoder=Unusual, seed=3)
    with refuses(
        f"the encoder keeps random numbers outside its state_dict, so the agent in {tmp_path} "
        "needs its own seed, 3; give that, or keep such numbers in buffers"
    ):
        start_from(small_trainer(encoder=Unusual), tmp_path)
    start_from(new := small_trainer(encoder=Unusual, seed=3), tmp_path)
    assert weights(new.policy).tolist() == weights(old.policy).tolist()


def test_the_learnt_standard_deviation_is_kept_unless_another_first_one_is_given(tmp_path):
    old = saved(tmp_path, BOX, initial_std=0.5)
    silent, same, wider = small_trainer(BOX), *(small_trainer(BOX, initial_std=std) for std in (0.5, 2))
    for trainer in silent, same, wider:
        start_from(trainer, str(tmp_path))
    learnt = old.policy.head.log_std.item()
    assert (
        silent.policy.head.log_std.item() == same.policy.head.log_std.item() == learnt != near(math.log(0.5))
    )
    assert wider.policy.head.log_std.item() == near(math.log(2))


def test_with_other_signals_only_the_environments_value_head_is_kept(tmp_path):
    old = saved(tmp_path, signals=[Curiosity()], encoder=encoder)
    new = small_trainer(signals=[Ones()], encoder=encoder, seed=1)
    fresh, ledger = state(new.policy.critic[2]), state(new.ledger)
    start_from(new, tmp_path)
    learnt = state(old.policy.critic[2])
    assert state(new.policy.critic[2]) == {name: [learnt[name][0], fresh[name][1]] for name in fresh}
    assert (state(new.policy.actor), state(new.ledger)) == (state(old.policy.actor), ledger)


def test_an_agent_that_learnt_with_masks_still_needs_them(tmp_path):
    old, new = small_trainer(), small_trainer()
    old.policy.masking.in_training.add(True)
    save(old, tmp_path)
    start_from(new, tmp_path)
    with pytest.raises(InputError, match="was trained with masks"):
        new.policy.log_probs([[0, 0]], [0])


def test_scale_actions_may_change_where_it_has_no_effect(tmp_path):
    old = saved(tmp_path)
    start_from(new := small_trainer(scale_actions=False), tmp_path)
    assert state(new.policy) == state(old.policy)


def test_only_a_new_trainer_can_start_from_a_run(tmp_path):
    trained = saved(tmp_path)
    for arguments in (trained, tmp_path), (tmp_path, small_trainer()):
        with refuses("call start_from(trainer, run) with a Trainer that has taken no steps"):
            start_from(*arguments)


def test_signals_that_were_saved_without_their_names_are_never_dropped_unasked(tmp_path):
    saved(tmp_path, signals=[Curiosity()])
    with refuses(
        f"{tmp_path} was saved from Python with the signals ['curiosity']; "
        "give them as --signals or --curiosity, or go on without them by --signals []"
    ):
        new_settings({"init": tmp_path})
    assert new_settings({"init": tmp_path, "signals": []}).signals == ()
    assert new_settings({"init": tmp_path, "curiosity": 2}).curiosity == 2
