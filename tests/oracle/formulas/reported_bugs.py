"""Twenty bugs from public reports on language-model trainers, each beside a twin that lacks it."""

from functools import partial
from typing import NamedTuple

import torch


class Bug(NamedTuple):
    check: str
    right: object
    meant: str  # the conventions of the right twin
    faulty: object
    shows: str  # what the faulty twin has that the right one lacks
    options: tuple = ()


def by_group(rewards, group_ids, rule):
    advantages = torch.zeros_like(rewards)
    for group in group_ids.unique():
        advantages[group_ids == group] = rule(rewards[group_ids == group]).to(rewards.dtype)
    return advantages


def z_scores(rewards):
    rewards = rewards.double()
    return (rewards - rewards.mean(-1, keepdim=True)) / (rewards.std(-1, keepdim=True) + 1e-6)


def grpo(rewards, group_size):
    return z_scores(rewards.view(-1, group_size)).flatten()


def over_the_batch(rewards, group_size):
    return z_scores(rewards)


def centered(rewards, group_ids):
    return by_group(rewards, group_ids, lambda group: group - group.mean())


def centered_by_place(rewards, group_ids):
    size = len(rewards) // len(group_ids.unique())
    return centered(rewards, torch.arange(len(rewards)) // size)


def floored(rewards, group_size):
    groups = rewards.double().view(-1, group_size)
    std = groups.var(1, keepdim=True).clamp(min=1e-6).sqrt()
    return ((groups - groups.mean(1, keepdim=True)) / (std + 1e-6)).flatten()


def in_its_own_precision(rewards, group_size):
    groups = rewards.view(-1, group_size)
    return ((groups - groups.mean(1, keepdim=True)) / (groups.std(1, keepdim=True) + 1e-6)).flatten()


def leave_one_out(variance_of, rewards, group_size):
    advantages = []
    for group in rewards.view(-1, group_size):
        for place, reward in enumerate(group):
            others = torch.cat([group[:place], group[place + 1 :]])
            std = variance_of(others).sqrt().nan_to_num(0)
            advantages.append((reward - others.mean()) / (1 if std == 0 else std + 1e-6))
    return torch.stack(advantages)


def two_pass(numbers):
    return (numbers - numbers[0]).var()


def one_pass(numbers):
    count = torch.tensor(len(numbers))
    return (sum(numbers**2) / count - (sum(numbers) / count) ** 2) * count / (count - 1)


def dropping(rewards, group_size, mask):
    groups, kept = rewards.double().view(-1, group_size), mask.view(-1, group_size)
    stats = torch.stack([torch.stack(torch.std_mean(group[keep])) for group, keep in zip(groups, kept)])
    return ((groups - stats[:, 1:]) / (stats[:, :1] + 1e-6) * kept).flatten()


def log_ratios(log_probs, old_log_probs, mask):
    return torch.where(mask, log_probs - old_log_probs, 0)


def surrogate(ratios, advantages, clip_range):
    return -torch.min(ratios * advantages, ratios.clamp(1 - clip_range, 1 + clip_range) * advantages)


def terms(log_probs, old_log_probs, advantages, mask, clip_range):
    return surrogate(log_ratios(log_probs, old_log_probs, mask).exp(), advantages, clip_range) * mask


def ppo(log_probs, old_log_probs, advantages, mask, clip_range):
    return terms(log_probs, old_log_probs, advantages, mask, clip_range).sum() / mask.sum()


def row_means(values, mask):
    return torch.where(mask, values, 0).sum(1) / mask.sum(1).clamp(min=1)


def share(divides, log_probs, old_log_probs, advantages, mask, total_tokens, accumulation_steps):
    loss = terms(log_probs, old_log_probs, advantages, mask, 0.2).sum() / total_tokens
    return loss / accumulation_steps if divides else loss


def packed(log_probs, old_log_probs, advantages, mask, segment_ids):
    each = terms(log_probs, old_log_probs, advantages, mask, 0.2)
    segments = [segment_ids == number for number in segment_ids.unique()]
    return sum(each[where].sum() / mask[where].sum().clamp(min=1) for where in segments) / len(segments)


def by_row(log_probs, old_log_probs, advantages, mask, segment_ids):
    return row_means(terms(log_probs, old_log_probs, advantages, mask, 0.2), mask).mean()


def with_ratio(ratio_of, log_probs, old_log_probs, advantages, mask, clip_range):
    ratios = ratio_of(log_ratios(log_probs, old_log_probs, mask), mask).exp()
    return row_means(surrogate(ratios, advantages, clip_range), mask).mean()


def cispo(weigh, log_probs, old_log_probs, advantages, mask, clip_high):
    weights = log_ratios(log_probs, old_log_probs, mask).exp().clamp(max=1 + clip_high)
    return -(weigh(weights, torch.where(mask, log_probs, 0)) * advantages * mask).sum() / mask.sum()


def scored(logits, tokens):
    return logits.log_softmax(-1).gather(-1, tokens[..., None])[..., 0]


def score_at(offset, scores, mask):
    places = mask.cumsum(1).argmax(1, keepdim=True) + offset
    return scores[:, None] * (torch.arange(mask.shape[1]) == places) * mask


def through_first_eos(tokens, eos_token_id, pad_token_id):
    is_eos = (tokens == eos_token_id).int()
    return is_eos.cumsum(1) - is_eos == 0


def exp_before_mask(log_probs, old_log_probs, advantages, mask, clip_range):
    return (surrogate((log_probs - old_log_probs).exp(), advantages, clip_range) * mask).sum() / mask.sum()


def token_gae(keeps_masked_rewards, rewards, values, mask, gamma, gae_lambda):
    advantages = torch.zeros_like(rewards)
    carried = following = torch.zeros(len(rewards))
    for t in reversed(range(rewards.shape[1])):
        here = rewards[:, t] + gamma * following - values[:, t] + gamma * gae_lambda * carried
        carried = torch.where(mask[:, t], here, carried + keeps_masked_rewards * rewards[:, t])
        following = torch.where(mask[:, t], values[:, t], following)
        advantages[:, t] = carried
    return advantages


def dual_clipped(log_probs, old_log_probs, advantages, mask, clip_range, dual_clip):
    each = terms(log_probs, old_log_probs, advantages, mask, clip_range)
    return torch.where(advantages < 0, torch.min(each, -dual_clip * advantages), each).sum() / mask.sum()


def dual_clip_dropped(log_probs, old_log_probs, advantages, mask, clip_range, dual_clip):
    return ppo(log_probs, old_log_probs, advantages, mask, clip_range)


GROUPS, LOSS, SCORES = "group_advantages", "token_loss", "token_log_probs"
BFLOAT16 = (("dtype", "bfloat16"),)
BUGS = {
    "statistics over the batch": Bug(GROUPS, grpo, "grpo", over_the_batch, "batch-baseline"),
    "interleaved groups reshaped": Bug(GROUPS, centered, "dr-grpo", centered_by_place, "groups-mixed-up"),
    "variance floored": Bug(GROUPS, grpo, "grpo", floored, "variance-floored"),
    "rounding in a tie": Bug(GROUPS, grpo, "grpo", in_its_own_precision, "tie-residue"),
    "one-pass variance of the others": Bug(
        GROUPS,
        partial(leave_one_out, two_pass),
        "leave-one-out-std",
        partial(leave_one_out, one_pass),
        "tie-amplified",
    ),
    "statistics in bfloat16": Bug(
        GROUPS, grpo, "grpo", in_its_own_precision, "tie-residue half-precision", BFLOAT16
    ),
    "a masked response in the baseline": Bug(
        GROUPS,
        dropping,
        "grpo",
        lambda rewards, group_size, mask: grpo(rewards, group_size) * mask,
        "masked-responses-counted",
    ),
    "divided by the accumulation steps too": Bug(
        LOSS, partial(share, False), "ppo token-mean", partial(share, True), "divided-again"
    ),
    "a packed row as one response": Bug(LOSS, packed, "ppo sequence-mean", by_row, "packed-row-as-one"),
    "log-ratios centred by column": Bug(
        LOSS,
        partial(with_ratio, lambda logs, mask: row_means(logs, mask)[:, None]),
        "gspo sequence-mean",
        partial(with_ratio, lambda logs, mask: logs - logs.mean(0)),
        "unexplained",
    ),
    "one product ratio": Bug(
        LOSS,
        partial(with_ratio, lambda logs, mask: logs),
        "ppo sequence-mean",
        partial(with_ratio, lambda logs, mask: logs.sum(1, keepdim=True)),
        "sequence-ratio",
    ),
    "the clipped weight differentiated": Bug(
        LOSS,
        partial(cispo, lambda weights, log_probs: weights.detach() * log_probs),
        "cispo token-mean",
        partial(cispo, lambda weights, log_probs: weights * log_probs),
        "weight-not-detached",
    ),
    "no shift by one": Bug(
        SCORES, lambda logits, tokens: scored(logits[:, :-1], tokens[:, 1:]), "", scored, "logits-not-shifted"
    ),
    "the score after the end": Bug(
        "token_rewards", partial(score_at, 0), "", partial(score_at, 1), "score-lost"
    ),
    "the pad token is EOS": Bug(
        "response_mask",
        through_first_eos,
        "",
        lambda tokens, eos_token_id, pad_token_id: tokens != pad_token_id,
        "eos-masked",
    ),
    "exp before the mask": Bug(LOSS, ppo, "ppo token-mean", exp_before_mask, "masked-overflow"),
    "an empty response": Bug(
        "masked_mean",
        lambda values, mask: row_means(values, mask).mean(),
        "sequence-mean",
        lambda values, mask: (torch.where(mask, values, 0).sum(1) / mask.sum(1)).mean(),
        "empty-response-nan",
    ),
    "rewards of tool tokens": Bug(
        "token_gae", partial(token_gae, False), "", partial(token_gae, True), "masked-reward-counted"
    ),
    "log-softmax in bfloat16": Bug(
        SCORES,
        lambda logits, tokens: scored(logits[:, :-1].float(), tokens[:, 1:]),
        "",
        lambda logits, tokens: scored(logits[:, :-1], tokens[:, 1:]),
        "precision-lost",
        BFLOAT16,
    ),
    "the dual clip dropped": Bug(
        LOSS, dual_clipped, "ppo dual-clip token-mean", dual_clip_dropped, "dual-clip-ignored"
    ),
}
