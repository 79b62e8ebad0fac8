import math
import random
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from refppo import Config, NotFiniteError, Signal, Trainer
from refppo.core.batch import make_targets
from refppo.core.episodes import read_episodes
from tests.core.helpers import UNSCALED, chunk, near, set_layer, small_trainer, weights, zeroed
from tests.environments import TERMINATED, TRUNCATED, Drift, Scripted, Showing
from tests.helpers import costly, refuses


def trained(steps=2, **options):
    trainer = small_trainer(**options)
    for _ in range(steps):
        trainer.step()
    return trainer


def test_the_same_seed_gives_the_same_weights_bit_for_bit_and_another_seed_does_not():
    first, again, other = (weights(trained(seed=seed, minibatch_size=3).policy) for seed in (0, 0, 1))
    assert first.equal(again)
    assert not first.equal(other)


def test_with_no_seed_one_is_drawn_and_recorded_and_repeats_the_run():
    first, second = Trainer(Drift), Trainer(Drift)
    assert first.config.seed != second.config.seed
    assert first.config == Config(seed=first.config.seed)
    assert weights(Trainer(Drift, first.config).policy).equal(weights(first.policy))


def test_global_random_state_is_neither_read_nor_changed():
    def global_state():
        numpy_state = np.random.get_bit_generator().state["state"]
        return (
            torch.get_rng_state().tolist(),
            random.getstate(),
            numpy_state["key"].tolist(),
            numpy_state["pos"],
        )

    before = global_state()
    first = trained(memory_size=2)
    assert global_state() == before
    with torch.random.fork_rng():
        torch.rand(1)
        assert weights(trained(memory_size=2).policy).equal(weights(first.policy))


def test_all_network_code_runs_with_the_configured_threads():
    seen = set()

    class Witness(nn.Module):
        def forward(self, observations):
            seen.add(torch.get_num_threads())
            return observations

    trained(1, encoder=Witness(), threads=2)
    assert seen == {2}


@pytest.mark.parametrize("memory_size", [0, 3])
@pytest.mark.parametrize(
    "env",
    [
        partial(Drift, continuous=True),
        partial(Scripted, action_space=spaces.MultiDiscrete([2, 3]), info={"action_mask": [1, 1, 0, 1, 1]}),
    ],
    ids=["clipped", "masked"],
)
def test_every_ratio_in_the_first_minibatch_is_one(env, memory_size):
    trainer = small_trainer(
        env, memory_size=memory_size, sequence_length=2, clip_range=1e-5, learning_rate=0.1
    )
    assert [trainer.step().clip_fraction for _ in range(3)] == [0, 0, 0]


@costly
@given(st.integers(1, 3), st.integers(1, 7), st.integers(0, 2), st.integers(1, 4), st.booleans())
def test_ratios_start_at_one_whatever_the_sizes(num_envs, rollout_steps, memory_size, length, continuous):
    sizes = {"num_envs": num_envs, "rollout_steps": rollout_steps, "sequence_length": length}
    env = partial(Drift, continuous=continuous)
    trainer = small_trainer(env, memory_size=memory_size, clip_range=1e-4, learning_rate=0.1, **sizes)
    assert [trainer.step().clip_fraction for _ in range(2)] == [0, 0]


def paper_trainer(**options):
    """Both actions have even odds, and an observation is valued at its first feature."""
    trainer = small_trainer(Scripted, **UNSCALED | {"hidden_sizes": (), "gamma": 0} | options)
    set_layer(trainer.policy.actor[0], 0.0)
    set_layer(trainer.policy.critic[0], [1.0, 0.0])
    return trainer


def paper_chunk():
    """With gamma 0 the returns are 3, 1, 8, and the advantages 2, -1, 5. The ratios are 2, 1, 1."""
    kept = {"action_logp": np.log([0.25, 0.5, 0.5]).tolist()}
    return chunk([3, 1, 8], [1, 2, 3, 0], extra_model_outputs=kept)


@pytest.mark.parametrize("minibatch_size", [1, 2, 3])
def test_the_report_is_the_mean_over_steps_however_they_are_split(minibatch_size):
    report = paper_trainer(learning_rate=0, minibatch_size=minibatch_size).update([paper_chunk()])
    assert report.policy_loss == near(-(1.2 * 2 - 1 + 5) / 3)
    assert report.value_loss == near((4 + 1 + 25) / 3)
    assert report.entropy == near(math.log(2))
    assert report.approximate_kl == near((2 - 1 - math.log(2)) / 3)
    assert report.clip_fraction == near(1 / 3)
    assert report.explained_variance == near(1 - 9 / 13)
    assert (report.steps, report.signal_loss) == (3, 0)


def test_padding_reaches_no_loss_statistic_or_gradient():
    def update(sequence_length):
        env = partial(Scripted, ([1, 5], TERMINATED))
        trainer = small_trainer(
            env, memory_size=2, sequence_length=sequence_length, entropy_coef=0.1, epochs=2
        )
        return [*trainer.step()[:9], *weights(trainer.policy).tolist()]

    assert update(sequence_length=5) == near(update(sequence_length=2))


def test_the_entropy_of_a_padded_sequence_is_the_mean_over_its_real_steps():
    class Narrowing(Scripted):
        """Four actions are legal at first, and then two."""

        def step(self, action):
            self.info = {"action_mask": [1, 1, 0, 0]}
            return super().step(action)

    env = partial(Narrowing, action_space=spaces.Discrete(4))
    trainer = zeroed(small_trainer(env, rollout_steps=2, memory_size=2, sequence_length=5))
    assert trainer.step().entropy == near((math.log(4) + math.log(2)) / 2)


def test_with_memory_a_report_weighs_each_minibatch_by_its_real_steps():
    def value_loss(minibatch_size):
        sizes = {"sequence_length": 3, "minibatch_size": minibatch_size}
        return small_trainer(memory_size=2, learning_rate=0, **sizes).step().value_loss

    assert value_loss(minibatch_size=3) == near(value_loss(minibatch_size=99))


@pytest.mark.parametrize("memory_size", [0, 2])
def test_a_minibatch_and_a_rollout_of_one_step_are_harmless(memory_size):
    trainer = small_trainer(num_envs=1, rollout_steps=1, minibatch_size=1, memory_size=memory_size)
    before = weights(trainer.policy)
    assert trainer.step().explained_variance is None
    assert 0 < (weights(trainer.policy) - before).abs().max() < 0.01


class Cue(nn.Module):
    """An encoder whose one feature is its weight on an episode's first step, and 0 on the others."""

    def __init__(self, weight):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(weight))

    def forward(self, observations):
        return self.weight * (observations[:, 1:] == 0)


def cue_gradients(rewards, **options):
    """The value loss's gradient on one episode: as the update followed it, and by central differences.

    With one action there is no policy gradient, and with gamma 0 the returns do not depend on the weights.
    An epsilon that dwarfs the gradient, and an equal learning rate, make Adam's step minus the gradient.
    """
    env = partial(Scripted, (rewards, TERMINATED), action_space=spaces.Discrete(1))
    sizes = {"num_envs": 1, "rollout_steps": len(rewards), "hidden_sizes": ()}
    descent = {"adam_epsilon": 1e6, "learning_rate": 1e6, "max_grad_norm": 1e6, "value_coef": 1}

    def value_loss(cue):
        trainer = small_trainer(
            env, encoder=lambda space: cue, gamma=0, **UNSCALED | sizes | descent | options
        )
        return trainer.step().value_loss

    cue = Cue(0.0)
    value_loss(cue)
    return -cue.weight.item(), (value_loss(Cue(0.05)) - value_loss(Cue(-0.05))) / 0.1


def test_the_gradient_of_the_value_loss_reaches_the_shared_encoder():
    followed, expected = cue_gradients([3])
    assert followed == pytest.approx(expected, rel=0.01)
    assert expected != 0


def test_the_gradient_flows_back_through_the_hidden_state_to_the_start_of_a_sequence():
    followed, expected = cue_gradients([0, 0, 30], memory_size=4, sequence_length=3)
    assert followed == pytest.approx(expected, rel=0.01)
    assert expected != 0


def test_the_value_clip_stops_a_critic_that_has_moved_far_enough():
    def last_gradient(**options):
        trainer = paper_trainer(epochs=2, learning_rate=0.1, **options)
        trainer.update([chunk([9], [1, 0])])
        return trainer.policy.critic[0].bias.grad.item()

    assert last_gradient() < 0
    assert last_gradient(value_clip_range=0.1) == 0


def test_the_entropy_bonus_evens_out_the_odds():
    trainer = paper_trainer(entropy_coef=0.1)
    set_layer(trainer.policy.actor[0], 0.0, [1.0, 0.0])
    trainer.update([chunk([0], [0, 0])])  # no advantage
    assert trainer.policy.actor[0].bias.tolist() == near(
        [0.999, 0.001], 1e-5
    )  # Adam's first step is its rate


def test_the_learning_rate_falls_in_a_line_and_then_warns_that_it_is_zero(caplog):
    trainer = small_trainer(total_steps=20, learning_rate=0.5)
    assert [trainer.step().learning_rate for _ in range(3)] == near([0.5, 0.5 * 12 / 20, 0.5 * 4 / 20])
    assert not caplog.records
    before = weights(trainer.policy)
    assert trainer.step().learning_rate == 0
    assert weights(trainer.policy).equal(before)
    assert caplog.record_tuples == [
        ("refppo.core.trainer", 30, "The learning rate has decayed to 0; raise total_steps.")
    ]


def test_the_warning_comes_at_exactly_total_steps(caplog):
    trained(total_steps=8)
    assert len(caplog.records) == 1


def test_without_decay_the_rate_holds_past_total_steps():
    trainer = small_trainer(total_steps=8, learning_rate=0.5, decay_learning_rate=False)
    assert [trainer.step().learning_rate for _ in range(2)] == [0.5, 0.5]


def gradient_steps(trainer):
    return trainer.optimizer.state[trainer.policy.critic[0].bias].get("step", 0)


def test_an_update_stops_before_the_first_step_that_starts_past_the_target_kl():
    kl = paper_trainer(learning_rate=0).update([paper_chunk()]).approximate_kl
    for target_kl, expected in [(None, 2), (kl, 2), (0.999 * kl, 0)]:
        trainer = paper_trainer(learning_rate=0, epochs=2, target_kl=target_kl)
        trainer.update([paper_chunk()])
        assert gradient_steps(trainer) == expected


def test_the_target_kl_is_compared_with_each_minibatchs_own_kl_and_not_the_mean_so_far():
    def weights_after(**options):
        return weights(trained(1, learning_rate=0.1, **options).policy).tolist()

    # An epoch is one minibatch here. The first has a KL of 0, so the second has twice the reported mean.
    second_kl = 2 * small_trainer(learning_rate=0.1, epochs=2).step().approximate_kl
    one_step, two_steps = weights_after(epochs=1), weights_after(epochs=2)
    assert weights_after(epochs=2, target_kl=0.75 * second_kl) == one_step
    assert weights_after(epochs=2, target_kl=1.25 * second_kl) == two_steps != one_step


def test_once_past_the_target_kl_no_later_minibatch_is_used():
    trainer = paper_trainer(learning_rate=0, minibatch_size=1, epochs=9, target_kl=0.1)
    assert trainer.update([paper_chunk()]).steps == 3  # of which one is far from the policy
    assert gradient_steps(trainer) < 3


def test_observation_statistics_take_in_each_rollout_after_the_update():
    trainer = small_trainer()
    trainer.update([chunk([0, 0], [1, 5, 100])])
    assert (trainer.policy.moments.mean.tolist(), trainer.policy.moments.count) == ([3, 0], 2)


def test_returns_are_exact_across_rollouts_for_each_environment():
    scripts = iter([([1, 2, 4], TERMINATED), ([10, 20, 40, 80, 160], TRUNCATED)])
    trainer = small_trainer(lambda: Scripted(next(scripts)), rollout_steps=2)
    reports = [trainer.step() for _ in range(3)]
    assert [[episode[:2] for episode in report.episodes] for report in reports] == [
        [],
        [(7, 3)],
        [(310, 5), (7, 3)],
    ]
    assert [report.steps for report in reports] == [4, 8, 12]


class Learner(Signal):
    """Pays nothing, and has one weight, whose loss has a gradient of 100."""

    def __init__(self, name):
        super().__init__()
        self.name = name

    def prepare(self, policy):
        self.weight = nn.Parameter(torch.ones(()))

    def rewards(self, steps):
        return [0] * len(steps.rewards)

    def loss(self, steps):
        return 100 * self.weight


def test_signals_learn_from_the_sum_of_their_losses_and_are_clipped_apart_from_the_policy():
    first, second = Learner("first"), Learner("second")
    trainer = paper_trainer(signals=[first, second], max_grad_norm=0.25)
    report = trainer.update([paper_chunk()])
    assert (report.signal_loss, first.weight.item()) == (200, near(0.999))
    assert report.explained_variance == near(1 - 9 / 13)  # of the environment's head alone
    for networks in (trainer.policy, trainer.ledger):
        assert torch.cat([weight.grad.flatten() for weight in networks.parameters()]).norm().item() == near(
            0.25
        )


def test_a_signal_builds_on_the_policys_sizes_and_learns_from_the_steps():
    class Linear(Learner):
        def prepare(self, policy):
            self.weight = nn.Parameter(torch.ones(policy.observation_size))

        def loss(self, steps):
            return (steps.observations @ self.weight).mean()

    report = paper_trainer(signals=[Linear("linear")]).update([chunk([0, 0], observations=[3, 5, 9])])
    assert report.signal_loss == (3 + 5) / 2


def test_a_signals_loss_is_of_each_minibatch_and_not_of_the_whole_rollout():
    signal = Learner("sum")
    signal.loss = lambda steps: signal.weight * steps.rewards.sum()
    trainer = small_trainer(signals=[signal], minibatch_size=2, learning_rate=0)
    # However the steps are paired, the sums of the three minibatches add up to 63.
    assert trainer.update([chunk([1, 2, 4, 8, 16, 32])]).signal_loss == near(63 / 3)


def test_the_signals_advantages_are_averaged_before_they_are_standardised_so_that_strength_counts():
    class Position(Signal):
        gamma, strength = 0, 2

        def rewards(self, steps):
            return steps.observations[:, 0]

    trainer = zeroed(
        small_trainer(Scripted, signals=[Position()], gamma=0, scale_rewards=False, clip_range=9)
    )
    kept = {"action_logp": np.log([0.5, 0.25, 0.125]).tolist()}  # the ratios are 1, 2, 4
    report = trainer.update([chunk([5, 1, 3], [0, 3, 3, 0], extra_model_outputs=kept)])
    # The advantages 5, 1, 3 and 0, 6, 6 have the means 2.5, 3.5, 4.5, which standardise to -1, 0, 1.
    assert report.policy_loss == near(-(1 * -1 + 2 * 0 + 4 * 1) / 3)


def test_a_loss_that_is_not_finite_stops_the_update_before_it_touches_the_weights():
    trainer = paper_trainer()
    before = weights(trainer.policy)
    with refuses("the update after step 0: the value_loss is NaN or infinite", NotFiniteError):
        trainer.update([chunk([1e30])])
    assert weights(trainer.policy).equal(before)


def test_a_gradient_that_is_not_finite_stops_the_update_before_it_touches_the_weights():
    signal = Learner("root")
    signal.loss = lambda steps: (signal.weight - 1).sqrt()  # 0, with an infinite slope
    with refuses("the update after step 0: the gradient is NaN or infinite", NotFiniteError):
        small_trainer(signals=[signal]).step()
    assert signal.weight == 1


def test_time_is_split_between_environment_acting_and_learning(monkeypatch):
    clock = [100]

    class Slow(Scripted):
        def step(self, action):
            clock[0] += 1000
            return super().step(action)

    class Encoder(nn.Module):
        def forward(self, observations):
            clock[0] += 1
            return observations

    monkeypatch.setattr("refppo.core.timing.perf_counter", lambda: clock[0])
    trainer = small_trainer(Slow, encoder=Encoder())
    # Learning calls the encoder for the values, for the bootstraps, and for its one minibatch.
    for _ in range(2):
        assert [*trainer.step().seconds.items()] == [("environment", 8000), ("acting", 4), ("learning", 3)]


def test_closing_closes_every_environment():
    trainer = small_trainer(Scripted)
    trainer.close()
    assert [player.environment.closed for player in trainer.collector.players] == [True, True]


def test_one_that_fails_to_close_keeps_no_other_open():
    trainer = small_trainer(Scripted, num_envs=3)
    first, second, third = (player.environment for player in trainer.collector.players)
    second.close = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        trainer.close()
    assert (first.closed, third.closed) == (True, True)


def test_a_trainer_that_is_refused_closes_the_environments_that_it_made():
    made = []
    with pytest.raises(ValueError, match="action"):
        small_trainer(lambda: made.append(Scripted(action_space=spaces.Text(3))) or made[-1])
    assert [environment.closed for environment in made] == [True, True]


def test_settings_in_a_plain_dict_are_refused():
    with refuses("the config is a dict; give refppo.Config(**settings)"):
        Trainer(Drift, {"seed": 1})


class Holder(Signal):
    def prepare(self, policy):
        self.policy = policy

    def rewards(self, steps):
        return steps.rewards


def test_a_signal_that_holds_the_policy_does_not_make_adam_step_it_twice():
    trainer = trained(1, signals=[Holder()])
    assert {state["step"].item() for state in trainer.optimizer.state.values()} == {1}


def test_a_kl_that_is_not_finite_is_an_error_even_where_it_stopped_the_update():
    far = chunk([3], extra_model_outputs={"action_logp": [-1000.0]})
    with refuses("the update after step 0: the approximate_kl is NaN or infinite", NotFiniteError):
        paper_trainer(target_kl=1).update([far])


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_observations_that_float32_could_not_tell_apart_reach_the_networks_apart(dtype):
    seen = set()

    class Witness(nn.Module):
        def forward(self, observations):
            seen.update(observations.ravel().tolist())
            return observations

    observations = np.array([[10**9], [10**9 + 2]], dtype)
    environment = partial(Showing, spaces.Box(0, 2 * 10**9, dtype=dtype), *observations)
    trainer = trained(1, env=environment, encoder=Witness(), rollout_steps=2)
    seen.clear()
    trainer.step()
    assert sorted(seen) == near([-1, 1])


def test_all_network_code_of_both_halves_runs_with_the_configured_threads():
    seen = []

    class Witness(nn.Module):
        def forward(self, observations):
            seen.append(torch.get_num_threads())
            return observations

    trainer = small_trainer(encoder=Witness(), threads=2)
    trainer.update(trainer.collect())
    assert set(seen) == {2}


def test_what_is_kept_of_a_minibatch_holds_no_graph():
    trainer = paper_trainer()
    rollout = read_episodes([paper_chunk()], trainer.policy)
    targets = make_targets(rollout, np.zeros((3, 1)), trainer.ledger.signals, trainer.policy, trainer.config)
    *_, pair = trainer.loss(rollout, targets, np.array([[0]]))
    assert (pair.exp().tolist(), pair.requires_grad) == (near([[0.5], [0.25]]), False)


@pytest.mark.parametrize(("steps", "clip_range"), [(0, 0.5), (6, 0.125), (8, 0), (12, 0)])
def test_a_decaying_clip_range_falls_in_a_line_and_stays_at_zero(steps, clip_range):
    settings = {"decay_clip_range": True, "clip_range": 0.5, "total_steps": 8, "decay_learning_rate": False}
    trainer = zeroed(small_trainer(Scripted, **UNSCALED | settings))
    trainer.steps = steps
    # The ratio is 0.5 / 0.4, and the advantage 1.
    taken = chunk([1], terminated=True, extra_model_outputs={"action_logp": [math.log(0.4)]})
    report = trainer.update([taken])
    assert report.policy_loss == near(-min(1.25, 1 + clip_range))
    assert report.clip_fraction == (clip_range < 0.25)


def test_the_clip_fraction_is_of_the_range_that_the_update_used():
    trainer = zeroed(small_trainer(Scripted, decay_clip_range=True, clip_range=0.3, total_steps=2))
    taken = chunk([1], terminated=True, extra_model_outputs={"action_logp": [math.log(0.4)]})
    assert trainer.update([taken]).clip_fraction == 0


@pytest.mark.parametrize(("by_minibatch", "loss"), [(True, -2), (False, 0)])
def test_minibatches_of_one_step_keep_their_advantage_unless_the_rollout_is_standardized(by_minibatch, loss):
    settings = {"standardize_by_minibatch": by_minibatch, "minibatch_size": 1, "learning_rate": 0}
    trainer = zeroed(small_trainer(Scripted, scale_rewards=False, **settings))
    report = trainer.update([chunk([1], terminated=True), chunk([3], id_="b", terminated=True)])
    assert report.policy_loss == near(loss)


def test_by_default_the_clip_range_does_not_decay():
    trainer = zeroed(small_trainer(Scripted, clip_range=0.3, total_steps=2))
    trainer.steps = 1
    taken = chunk([1], terminated=True, extra_model_outputs={"action_logp": [math.log(0.4)]})
    assert trainer.update([taken]).clip_fraction == 0
