"""OpenRLHF under the oracle. Mocks stand in for what needs a GPU, and none of them computes anything here.

The mocks are DeepSpeed, FlashAttention and the launcher of Ray actors. Rewards are clipped at 10, as they are
by default.
"""

import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import torch

from examples.audit.language import BFLOAT16, check

MOCKED = "deepspeed flash_attn.bert_padding flash_attn.utils.distributed openrlhf.trainer.ray.launcher"
sys.modules.update({name: MagicMock(__spec__=MagicMock()) for name in MOCKED.split()})

from openrlhf.models import Actor, PolicyLoss, ValueLoss, aggregate_loss, utils  # noqa: E402
from openrlhf.trainer.ppo_utils import Experience  # noqa: E402
from openrlhf.trainer.ppo_utils.experience_maker import RemoteExperienceMaker  # noqa: E402

REWARD_CLIP = (-10, 10)  # the default of --reward.clip_range


def maker(estimator, group_size=1, gamma=1.0, gae_lambda=1.0, clip=REWARD_CLIP):
    advantage = SimpleNamespace(estimator=estimator, gamma=gamma, lambd=gae_lambda, no_std_norm=False)
    args = SimpleNamespace(
        algo=SimpleNamespace(advantage=advantage),
        rollout=SimpleNamespace(n_samples_per_prompt=group_size),
        reward=SimpleNamespace(clip_range=clip),
    )
    return RemoteExperienceMaker(
        None, None, None, None, SimpleNamespace(value=1.0), SimpleNamespace(args=args), None
    )


def advantages(estimator):
    def function(rewards, group_size, lengths):
        mask = torch.arange(lengths.max()) < lengths[:, None]
        batch = Experience(
            index=list(range(len(mask))),
            rewards=rewards,
            action_mask=mask,
            kl=torch.zeros(mask.shape),
            info={},
        )
        return maker(estimator, group_size).compute_advantages_and_returns([batch])[0].advantages[:, 0]

    return function


def dropped(function):
    return lambda rewards, group_size, mask: function(rewards, group_size, mask.long())


def losses(**settings):
    """Each micro-batch is given the whole step's counts."""

    def dual(
        log_probs,
        old_log_probs,
        advantages,
        mask,
        clip_low,
        clip_high,
        total_tokens,
        total_responses,
        dual_clip,
    ):
        counts = {"batch_num_tokens": total_tokens, "global_batch_size": total_responses}
        loss = PolicyLoss(clip_low, clip_high, dual_clip, **settings)
        return loss(log_probs, old_log_probs, advantages, mask, **counts)[0]

    def plain(log_probs, old_log_probs, advantages, mask, clip_low, clip_high, total_tokens, total_responses):
        clipped = log_probs, old_log_probs, advantages, mask, clip_low, clip_high
        return dual(*clipped, total_tokens, total_responses, None)

    return SimpleNamespace(plain=plain, dual=dual)


def kl(form, unbiased):
    def function(log_probs, ref_log_probs, old_log_probs):
        return utils.compute_approx_kl(log_probs, ref_log_probs, old_log_probs, form, unbiased)

    return function


def token_log_probs(logits, tokens, temperature):
    actor = SimpleNamespace(
        model=lambda *_, **ignored: {"logits": logits.clone()}, temperature=temperature, packing_samples=False
    )
    return Actor.forward(actor, tokens, attention_mask=torch.ones_like(tokens), return_logprobs=True)


def token_rewards(scores, mask, log_probs, ref_log_probs, kl_coef):
    """`Actor` gives log-probabilities of 0 at masked tokens."""
    penalty = utils.compute_approx_kl(log_probs * mask, ref_log_probs * mask)
    return utils.compute_reward(scores, kl_coef, penalty, mask, REWARD_CLIP)


def gae(rewards, values, mask, gamma, gae_lambda):
    return maker("gae").get_advantages_and_returns(values, rewards, mask, gamma, gae_lambda)


def returns(rewards, mask, gamma):
    return maker("reinforce").get_cumulative_returns(rewards, mask, gamma)


def whiten(advantages, mask):
    """With a gamma of 0 each advantage is its token's reward, which is minus its KL."""
    batch = Experience(index=[0], rewards=torch.zeros(1), action_mask=mask.reshape(1, -1), info={})
    batch.kl = -advantages.reshape(1, -1)
    return (
        maker("reinforce", gamma=0.0).compute_advantages_and_returns([batch])[0].advantages.view(mask.shape)
    )


def value_loss(values, returns, old_values, clip_range, mask):
    return ValueLoss(clip_range)(values[None], old_values[None], returns[None], mask[None])


def reports():
    for name in ("group_norm", "dr_grpo", "rloo", "reinforce_baseline", "reinforce", "flash_reinforce"):
        yield check("group_advantages", f"`{name}`", advantages(name))
    yield check("group_advantages", "`dr_grpo`, wholly masked responses", dropped(advantages("dr_grpo")))
    yield check("group_advantages", "`group_norm`", advantages("group_norm"), **BFLOAT16)
    yield check("token_loss", "`PolicyLoss`", losses().plain)
    yield check("token_loss", "`PolicyLoss`, `dual_clip`", losses().dual)
    yield check("token_loss", "`PolicyLoss`, `token_level_loss=False`", losses(token_level_loss=False).plain)
    yield check("token_loss", "`PolicyLoss`, `gspo`", losses(policy_loss_type="gspo").plain)
    for unbiased in (False, True):
        for form in ("k1", "k2", "k3"):
            subject = f"`compute_approx_kl`, `{form}`" + ", `unbiased_gradient`" * unbiased
            yield check("kl_loss", subject, kl(form, unbiased))
    for options in ({}, BFLOAT16):
        yield check("token_log_probs", "`Actor.forward`", token_log_probs, **options)
    yield check("token_rewards", "`compute_reward`", token_rewards)
    yield check("token_gae", "`get_advantages_and_returns`", gae)
    yield check("token_gae", "`get_cumulative_returns`", returns)
    yield check("standardize", "`compute_advantages_and_returns`", whiten)
    yield check("masked_mean", "`masked_mean`", lambda values, mask: utils.masked_mean(values, mask))
    yield check(
        "masked_mean",
        "`aggregate_loss`, `token_level_loss=False`",
        lambda values, mask: aggregate_loss(values, mask, token_level_loss=False),
    )
    yield check("value_loss", "`ValueLoss`", value_loss)
