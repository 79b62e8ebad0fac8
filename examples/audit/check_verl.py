"""verl under the oracle. The losses go through `ppo_loss`, as its engines call it on each micro-batch.

`ppo_loss` is given the whole step's counts of tokens and responses.

Not covered: the estimators `remax`, `grpo_passk` and `gpg`, the optimal token baselines, and the losses
`dppo_tv`, `dppo_kl`, `clip_cov`, `kl_cov`, `dro` and `bypass_mode`.
"""

from types import SimpleNamespace

import numpy as np
import torch
from tensordict import TensorDict
from verl import DataProto
from verl.trainer.config import AlgoConfig
from verl.trainer.ppo import core_algos
from verl.trainer.ppo.ray_trainer import apply_kl_penalty
from verl.utils import torch_functional
from verl.utils.tensordict_utils import assign_non_tensor
from verl.workers.config import ActorConfig, PolicyLossConfig
from verl.workers.reward_manager.naive import NaiveRewardManager
from verl.workers.utils.losses import ppo_loss

from examples.audit.language import BFLOAT16, check

MODES = ["token-mean", "token-sum", "seq-mean-token-sum", "seq-mean-token-mean", "seq-mean-token-sum-norm"]


def advantages(estimator, **options):
    """Each reward lies on its response's first token, and each advantage is read from there."""

    def function(rewards, group_ids, lengths):
        mask = (torch.arange(max(lengths.max(), 1)) < lengths[:, None]).long()
        scores = torch.zeros(mask.shape, dtype=rewards.dtype)
        scores[:, 0] = rewards
        estimate = core_algos.get_adv_estimator_fn(estimator)
        return estimate(scores, mask, index=group_ids.numpy(), config=AlgoConfig(), **options)[0][:, 0]

    return function


def dropped(function):
    return lambda rewards, group_ids, mask: function(rewards, group_ids, mask.long())


def loss_of(log_probs, fields, tokens, responses, nested=False, kind="vanilla", **settings):
    """Each response follows a prompt of one token. `nested` rows end at their last valid token."""
    config = ActorConfig(
        strategy="fsdp",
        rollout_n=1,
        use_dynamic_bsz=True,
        policy_loss=PolicyLossConfig(loss_mode=kind),
        **settings,
    )
    mask = fields["response_mask"] = fields["response_mask"].long()
    count, width = mask.shape
    lengths = (mask * torch.arange(1, width + 1)).amax(1).clamp(min=1) if nested else [width] * count
    fields |= {"responses": mask, "prompts": torch.ones(count, 1)}
    if nested:
        rows = {name: [row[:n] for row, n in zip(field, lengths)] for name, field in fields.items()}
        fields = {name: torch.nested.nested_tensor(each, layout=torch.jagged) for name, each in rows.items()}
    else:
        fields["attention_mask"] = torch.ones(count, 1 + width, dtype=torch.long)
    data = TensorDict(fields, count)
    assign_non_tensor(data, dp_size=1, batch_num_tokens=tokens, global_batch_size=responses)
    packed = torch.cat([torch.nn.functional.pad(row[:n], (0, 1)) for row, n in zip(log_probs, lengths)])
    return ppo_loss(config, {"log_probs": packed}, data)[0]


def losses(**settings):
    """One setting's loss, as functions that ask the oracle for different things."""

    def share(log_probs, old, advantages, mask, low, high, tokens, responses, reference=None, **more):
        fields = {"old_log_probs": old, "advantages": advantages, "response_mask": mask}
        fields |= {} if reference is None else {"ref_log_prob": reference}
        more |= {"clip_ratio_low": low, "clip_ratio_high": high}
        return loss_of(log_probs, fields, tokens, responses, **settings, **more)

    def plain(log_probs, old_log_probs, advantages, mask, clip_low, clip_high, total_tokens, total_responses):
        return share(
            log_probs, old_log_probs, advantages, mask, clip_low, clip_high, total_tokens, total_responses
        )

    def dual(
        log_probs, old_log_probs, advantages, mask, clip_low, clip_high, total_tokens, total_responses,
        dual_clip, max_length,
    ):  # fmt: skip
        clipped = log_probs, old_log_probs, advantages, mask, clip_low, clip_high
        more = {"clip_ratio_c": dual_clip, "loss_scale_factor": max_length}
        return share(*clipped, total_tokens, total_responses, **more)

    def penalised(
        log_probs, old_log_probs, advantages, mask, clip_low, clip_high, total_tokens, ref_log_probs, kl_coef
    ):
        clipped = log_probs, old_log_probs, advantages, mask, clip_low, clip_high
        return share(*clipped, total_tokens, None, ref_log_probs, use_kl_loss=True, kl_loss_coef=kl_coef)

    return SimpleNamespace(plain=plain, dual=dual, penalised=penalised)


def kl(form):
    return lambda log_probs, ref_log_probs: core_algos.kl_penalty(log_probs, ref_log_probs, form)


def token_log_probs(logits, tokens):
    return torch_functional.log_probs_from_logits_response(tokens, logits, tokens.shape[1] - 1)


def token_rewards(scores, mask, log_probs, ref_log_probs, kl_coef):
    """The attention mask covers a response up to its last valid token, with any tool output before that."""
    attended = mask.long().flip(1).cummax(1).values.flip(1)
    prompts = torch.ones(len(mask), 1, dtype=torch.long)
    tensors = {"prompts": prompts, "responses": attended, "attention_mask": torch.cat([prompts, attended], 1)}
    tensors |= {"response_mask": mask.long(), "old_log_probs": log_probs, "ref_log_prob": ref_log_probs}
    truths = np.array([{"ground_truth": score} for score in scores.tolist()])
    data = DataProto.from_dict(tensors, {"reward_model": truths, "data_source": np.zeros(len(mask))})
    tokenizer = SimpleNamespace(decode=lambda *_, **ignored: "")
    manager = NaiveRewardManager(tokenizer, 0, lambda ground_truth, **ignored: ground_truth)
    data.batch["token_level_scores"] = manager(data)
    return apply_kl_penalty(data, core_algos.FixedKLController(kl_coef))[0].batch["token_level_rewards"]


def gae(rewards, values, mask, gamma, gae_lambda):
    return core_algos.compute_gae_advantage_return(rewards, values, mask.long(), gamma, gae_lambda)


def reinforce(rewards, mask, gamma):
    estimate = core_algos.compute_reinforce_plus_plus_outcome_advantage
    return estimate(rewards, mask.long(), AlgoConfig(gamma=gamma))


def aggregate(mode):
    return lambda values, mask, max_length: core_algos.agg_loss(
        values, mask, mode, loss_scale_factor=max_length
    )


def value_loss(values, returns, old_values, clip_range, mask):
    return core_algos.compute_value_loss(
        values[None], returns[None], old_values[None], mask[None], clip_range
    )[0]


def reports():
    for name in (
        "grpo",
        "grpo_vectorized",
        "rloo",
        "rloo_vectorized",
        "reinforce_plus_plus_baseline",
        "opo",
        "gdpo",
    ):
        yield check("group_advantages", f"`{name}`", advantages(name))
    centred = advantages("grpo", norm_adv_by_std_in_grpo=False)
    yield check("group_advantages", "`grpo`, `norm_adv_by_std_in_grpo=False`", centred)
    yield check("group_advantages", "`grpo`, wholly masked responses", dropped(advantages("grpo")))
    yield check("group_advantages", "`grpo`", advantages("grpo"), **BFLOAT16)
    for mode in MODES:
        yield check("token_loss", f"`vanilla`, `{mode}`", losses(loss_agg_mode=mode).dual)
    unscaled = losses(loss_agg_mode=MODES[-1], nested=True).plain
    yield check("token_loss", f"`vanilla`, `{MODES[-1]}`, no `loss_scale_factor`", unscaled)
    yield check("token_loss", "`vanilla` with `use_kl_loss`", losses().penalised)
    for kind, mode in [("gspo", MODES[3]), ("sapo", MODES[3]), ("cispo", MODES[0]), ("gpg", MODES[0])]:
        yield check("token_loss", f"`{kind}`, `{mode}`", losses(kind=kind, loss_agg_mode=mode).plain)
    for form in ("k1", "k2", "k3", "k1+", "k3+", "abs"):
        yield check("kl_loss", f"`kl_penalty`, `{form}`", kl(form))
    for options in ({}, BFLOAT16):
        yield check("token_log_probs", "`log_probs_from_logits_response`", token_log_probs, **options)
    yield check("token_rewards", "`NaiveRewardManager`, `apply_kl_penalty`", token_rewards)
    yield check(
        "response_mask",
        "`get_response_mask`",
        lambda tokens, eos_token_id: torch_functional.get_response_mask(tokens, eos_token_id),
    )
    yield check("token_gae", "`gae`", gae)
    yield check("token_gae", "`reinforce_plus_plus`", reinforce)
    yield check(
        "standardize",
        "`masked_whiten`",
        lambda advantages, mask: torch_functional.masked_whiten(advantages, mask),
    )
    yield check(
        "masked_mean", "`masked_mean`", lambda values, mask: torch_functional.masked_mean(values, mask)
    )
    for mode in MODES:
        yield check("masked_mean", f"`agg_loss`, `{mode}`", aggregate(mode))
    yield check("value_loss", "`compute_value_loss`", value_loss)
