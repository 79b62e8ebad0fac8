"""TRL under the oracle. Its arithmetic is inline in the trainers' methods, so real trainers are built.

The model's outputs, the completions and their rewards are replaced by the oracle's numbers.

Version 1.20.0 has no PPO trainer, and so no GAE, value loss or `masked_whiten`. The rows marked "accumulated"
add up the losses of micro-batches. For `cispo`, `epsilon_high` is the cap itself, so the adapter adds 1 to
it.

Not covered: `vespo`, and the asynchronous and experimental trainers.
"""

from functools import cache
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast
from trl import GRPOConfig, GRPOTrainer, RLOOConfig, RLOOTrainer
from trl.trainer.utils import add_fused_lm_head, selective_log_softmax

from examples.audit.language import BFLOAT16, check

OUTPUT = TemporaryDirectory()


def tiny_model(vocabulary=2):
    sizes = {"vocab_size": vocabulary, "n_embd": vocabulary, "n_layer": 1, "n_head": 1}
    return GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))


def build(rloo=False, **settings):
    trainer, config = (RLOOTrainer, RLOOConfig) if rloo else (GRPOTrainer, GRPOConfig)
    words = Tokenizer(models.WordLevel({"end": 0, "word": 1}))
    fixed = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "report_to": "none"}
    built = trainer(
        tiny_model(),
        lambda **ignored: None,
        config(OUTPUT.name, beta=0.0, **fixed, **settings),
        Dataset.from_dict({"prompt": ["word"]}),
        processing_class=PreTrainedTokenizerFast(tokenizer_object=words, eos_token="end"),
    )
    built.model.train()
    return built


def score(trainer, log_probs):
    """From now on, these are what the trainer's model gives."""
    outputs = log_probs, torch.zeros_like(log_probs), None
    trainer._get_per_token_logps_and_entropies = lambda *_, **ignored: outputs


def advantages(rloo=False, **settings):
    trainer = build(rloo, **settings)

    def function(rewards, group_size):
        ids, text = [[1]] * len(rewards), ["word"] * len(rewards)
        generated = (ids, ids, text) if rloo else (ids, ids, None, text, None, None, {}, None, [])
        trainer.num_generations = group_size
        trainer._generate = lambda prompts: generated
        trainer._calculate_rewards = lambda *_: rewards[:, None].float()  # as the real one stores them
        score(trainer, torch.zeros(len(rewards), 1))
        return trainer._generate_and_score_completions([{"prompt": each} for each in text])["advantages"]

    return function


def unscored(function):
    """A reward function's None, which the trainer stores as NaN, leaves a response out."""
    return lambda rewards, group_size, mask: function(rewards.masked_fill(mask == 0, torch.nan), group_size)


def loss_of(trainer, log_probs, mask, steps=1, **inputs):
    score(trainer, log_probs)
    trainer.current_gradient_accumulation_steps = trainer.args.steps_per_generation = steps
    ids = torch.ones(mask.shape, dtype=torch.long)
    inputs |= {"prompt_ids": ids, "prompt_mask": ids, "completion_ids": ids, "completion_mask": mask.long()}
    inputs["num_items_in_batch"] = torch.as_tensor(inputs.get("num_items_in_batch", mask.sum()))
    return trainer._compute_loss(trainer.model, inputs)


def losses(**settings):
    """One trainer's loss, as functions that ask the oracle for different things."""
    trainer = build(**settings)

    def share(log_probs, old_log_probs, response_advantages, mask, clip_low, clip_high, **rest):
        trainer.epsilon_low, trainer.epsilon_high = clip_low, clip_high
        if trainer.loss_type == "cispo":
            trainer.epsilon_high += 1  # there it is the cap itself
        trainer.beta, trainer.max_completion_length = rest.pop("beta", 0.0), rest.pop("max_length", None)
        inputs = {"old_per_token_logps": old_log_probs, "advantages": response_advantages}
        return loss_of(trainer, log_probs, mask, **inputs, **rest)

    def whole(log_probs, old_log_probs, response_advantages, mask, clip_low, clip_high, max_length):
        clipped = log_probs, old_log_probs, response_advantages, mask, clip_low, clip_high
        return share(*clipped, max_length=max_length)

    def accumulated(
        log_probs, old_log_probs, response_advantages, mask, clip_low, clip_high, max_length, total_tokens,
        accumulation_steps,
    ):  # fmt: skip
        clipped = log_probs, old_log_probs, response_advantages, mask, clip_low, clip_high
        counts = {"num_items_in_batch": total_tokens, "steps": accumulation_steps}
        return share(*clipped, max_length=max_length, **counts)

    def local(log_probs, old_log_probs, response_advantages, mask, clip_low, clip_high, accumulation_steps):
        clipped = log_probs, old_log_probs, response_advantages, mask, clip_low, clip_high
        return share(*clipped, steps=accumulation_steps)

    def penalised(
        log_probs, old_log_probs, response_advantages, mask, clip_low, clip_high, ref_log_probs, kl_coef
    ):
        clipped = log_probs, old_log_probs, response_advantages, mask, clip_low, clip_high
        return share(*clipped, ref_per_token_logps=ref_log_probs, beta=kl_coef)

    def kl(log_probs, old_log_probs, ref_log_probs, mask, kl_coef):
        """With no advantage, the penalty is all that is left."""
        rows = log_probs[None], old_log_probs[None], torch.zeros(1), mask[None]
        return penalised(*rows, 0.2, 0.2, ref_log_probs[None], kl_coef)

    return SimpleNamespace(whole=whole, accumulated=accumulated, local=local, penalised=penalised, kl=kl)


def rloo_loss():
    trainer = build(rloo=True)

    def function(log_probs, old_log_probs, response_advantages, mask, clip_low, clip_high):
        trainer.epsilon_low, trainer.epsilon_high = clip_low, clip_high
        old = (old_log_probs * mask).sum(1)
        return loss_of(trainer, log_probs, mask, old_logps=old, advantages=response_advantages)

    return function


def fused_log_probs():
    """The trainer's own way: a head whose weights are the identity turns hidden states into these logits."""
    trainer = build()

    @cache
    def model_for(vocabulary, temperature, dtype):
        model = tiny_model(vocabulary).to(dtype)
        model.lm_head.weight.data = torch.eye(vocabulary, dtype=dtype)
        add_fused_lm_head(model, temperature)
        return model

    def function(logits, tokens, temperature):
        model = model_for(logits.shape[-1], temperature, logits.dtype)
        model.transformer.forward = lambda **ignored: SimpleNamespace(last_hidden_state=logits)
        kept = tokens.shape[1] - 1
        return trainer._get_per_token_logps_and_entropies(model, tokens, torch.ones_like(tokens), kept)[0]

    return function


def selected_log_probs(logits, tokens, temperature):
    return selective_log_softmax(logits[:, :-1], tokens[:, 1:], temperature)


def response_mask():
    """The trainer cuts each completion short, and later marks what is left."""
    trainer = build()

    def function(tokens, eos_token_id):
        trainer.eos_token_ids = [eos_token_id]
        with patch.object(trainer.model, "generate", lambda **ignored: tokens[:, [0, *range(width)]]):
            width = tokens.shape[1]
            kept = trainer._generate_single_turn([[1]] * len(tokens), None, {}, 1)[0]
        return torch.arange(width) < torch.tensor([len(each) for each in kept])[:, None]

    return function


def reports():
    for scale in ("group", "batch", "none"):
        yield check(
            "group_advantages", f'`GRPOTrainer`, `scale_rewards="{scale}"`', advantages(scale_rewards=scale)
        )
    yield check("group_advantages", "`GRPOTrainer`, rewards of `None`", unscored(advantages()))
    summed = advantages(multi_objective_aggregation="normalize_then_sum")
    yield check("group_advantages", "`GRPOTrainer`, `normalize_then_sum`", summed)
    yield check("group_advantages", "`RLOOTrainer`", advantages(rloo=True))
    normalized = advantages(rloo=True, normalize_advantages=True)
    yield check("group_advantages", "`RLOOTrainer`, `normalize_advantages`", normalized)
    for kind in ("dapo", "grpo", "bnpo", "dr_grpo", "luspo", "cispo"):
        loss = losses(loss_type=kind)
        yield check("token_loss", f"`{kind}`", loss.whole)
        yield check(
            "token_loss", f"`{kind}`, accumulated", loss.local if kind == "bnpo" else loss.accumulated
        )
    for kind in ("grpo", "dapo", "luspo"):
        loss = losses(loss_type=kind, importance_sampling_level="sequence")
        yield check("token_loss", f'`{kind}`, `importance_sampling_level="sequence"`', loss.whole)
    yield check("token_loss", "`sapo`", losses(loss_type="sapo").whole)
    yield check("token_loss", "`dapo`, `delta=2`", losses(delta=2.0).whole)
    yield check("token_loss", "`RLOOTrainer`", rloo_loss())
    for corrected in (True, False):
        loss, option = losses(use_bias_correction_kl=corrected), f"`use_bias_correction_kl={corrected}`"
        yield check("token_loss", f"`dapo` with `beta`, {option}", loss.penalised)
        yield check("kl_loss", option, loss.kl)
    for options in ({}, BFLOAT16):
        yield check("token_log_probs", "`GRPOTrainer`'s fused head", fused_log_probs(), **options)
        yield check("token_log_probs", "`selective_log_softmax`", selected_log_probs, **options)
    yield check("response_mask", "`GRPOTrainer._generate_single_turn`", response_mask())
