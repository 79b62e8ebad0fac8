import shutil
import sys
from functools import partial
from pathlib import Path

import pytest
from torch import nn

from refppo import InputError, Trainer, load, save
from refppo.runs.evaluation import evaluate
from refppo.runs.folder import latest_checkpoint
from refppo.runs.trust import Code
from tests.cli.conftest import refppo as refppo
from tests.core.helpers import small_trainer, weights
from tests.environments import Drift
from tests.helpers import refuses
from tests.runs.helpers import Ones, encoder, outcome, resume, saved_steps, settings, train


def state(policy):
    return {name: tensor.tolist() for name, tensor in policy.state_dict().items()}


def test_what_is_saved_loads_with_its_weights_normaliser_settings_and_environment(tmp_path):
    trainer = small_trainer(signals=[Ones()], encoder=encoder, memory_size=2, activation="relu")
    trainer.step()
    save(trainer, str(tmp_path / "new" / "folder"))
    agent = load(tmp_path / "new" / "folder")
    assert state(agent.policy) == state(trainer.policy)
    assert dict(agent.config).items() >= dict(trainer.config).items()
    assert evaluate(agent).lengths[0] == Drift().length


def test_the_code_that_was_trained_with_is_trusted_from_then_on(tmp_path):
    save(small_trainer(), tmp_path)
    assert Code("tests.environments:Drift", {}).note().exists()


def test_an_id_is_kept_for_the_command_line(refppo):
    save(small_trainer("CartPole-v1"), "mine")
    assert refppo("evaluate mine --episodes 1")[0] == 0


def in_main(monkeypatch):
    def make():
        return Drift()

    make.__module__ = "__main__"
    monkeypatch.setattr(sys.modules["__main__"], "make", make, raising=False)
    return make


@pytest.mark.parametrize("make", [lambda _: lambda: Drift(), lambda _: partial(Drift, 3), in_main])
def test_an_environment_with_no_name_must_be_given_again(refppo, monkeypatch, make):
    save(small_trainer(make(monkeypatch)), "mine")
    message = "refppo: mine was saved from Python with code that has no name; give it as --env\n"
    assert latest_checkpoint(Path("mine")).values["settings"]["env"] == "<unnamed>"  # as the format has it
    assert refppo("evaluate mine") == (2, "", message)
    assert refppo("evaluate mine --episodes 1 --env tests.environments:Drift")[0] == 0


def test_an_encoder_with_no_name_must_be_given_again_even_if_it_has_no_weights(tmp_path):
    save(small_trainer(encoder=nn.Tanh()), tmp_path)
    with pytest.raises(InputError, match=r"has no name; give it as --encoder$"):
        load(tmp_path)
    assert isinstance(load(tmp_path, encoder=nn.Tanh()).policy.encoder, nn.Tanh)


def test_saving_again_replaces_the_agent_even_by_one_of_fewer_steps(tmp_path):
    older, newer = small_trainer(), small_trainer(seed=1)
    older.step()
    for trainer in older, newer, newer:
        save(trainer, tmp_path)
    assert weights(load(tmp_path).policy).tolist() == weights(newer.policy).tolist()
    assert saved_steps(tmp_path) == [0]


def test_a_run_is_never_replaced_but_its_trainer_can_be_saved_elsewhere(tmp_path):
    run, before = train(tmp_path / "run", 1), outcome(tmp_path / "run")
    with refuses(f"{tmp_path / 'run'} holds a run, which saving would replace; choose another folder"):
        save(small_trainer(), tmp_path / "run")
    assert outcome(tmp_path / "run") == before
    save(run.trainer, tmp_path / "copy")
    assert load(tmp_path / "copy").config == run.settings


def test_a_saved_agent_cannot_be_resumed(tmp_path):
    save(small_trainer(), tmp_path)
    with refuses(f"{tmp_path} holds only an agent; start a new run from it with --init and another --out"):
        resume(tmp_path)


def test_swapped_arguments_are_refused():
    with refuses("cannot save a str; call refppo.save(trainer, folder)"):
        save("folder", small_trainer())


def test_a_borrowed_config_lends_only_its_numbers_and_no_code_is_trusted_for_it(tmp_path):
    borrowed = settings(env="stranger:make", env_kwargs={"a": 1}, encoder="stranger:encoder", gamma=0.5)
    save(Trainer(Drift, borrowed), tmp_path)
    config = load(tmp_path).config
    assert (config.env, config.env_kwargs, config.gamma) == ("tests.environments:Drift", {}, 0.5)
    assert not Code("stranger:make", {"a": 1}).note().exists()


def test_an_older_checkpoint_of_a_run_keeps_a_folder_from_being_saved_over(tmp_path):
    train(tmp_path / "run", 1)
    trainer = small_trainer(rollout_steps=8)
    trainer.step()
    save(trainer, tmp_path / "kept")
    shutil.copy(*(tmp_path / "run").glob("checkpoint-*"), tmp_path / "kept")
    with pytest.raises(InputError, match="holds a run"):
        save(trainer, tmp_path / "kept")
    assert saved_steps(tmp_path / "kept") == [8, 16]
