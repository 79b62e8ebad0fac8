"""Audits the libraries for language models, and rewrites results-language.md: `make audit-language`."""

from examples.audit import run
from refppo import oracle

PAGE = run.PAGE.with_name("results-language.md")
LIBRARIES = {
    "trl": ("TRL", "trl"),
    "verl": ("verl", "verl"),
    "openrlhf": ("OpenRLHF", "openrlhf"),
    "torchtune": ("torchtune", "torchtune"),
}
# As in run.py, but conventions are confirmed too. A file with no findings shows what no check reaches.
REPRODUCTIONS = {
    "trl_micro_batches": ("bnpo", ["local-token-mean"]),
    "trl_masked_overflow": ("", ["masked-overflow"]),
    "trl_tied_group": ("", []),
    "verl_padded_width": ("no `loss_scale_factor`", ["padding-in-mean"]),
    "verl_geo_mean": ("", []),
    "verl_tied_group": ("", ["tie-residue"]),
    "verl_half_precision": ("bfloat16", ["half-precision"]),
    "verl_group_of_one": ("", ["lone-reward-kept"]),
    "verl_one_token": ("", ["crashed"]),
    "verl_kl_clamp": ("", ["kl-capped"]),
    "verl_k1_loss": ("k1", ["kl-estimator-as-loss"]),
    "openrlhf_tied_group": ("group_norm", ["tie-amplified"]),
    "openrlhf_batch_baseline": ("reinforce`", ["batch-baseline", "input-clipped"]),
    "openrlhf_gap": ("", ["gap-discounted"]),
    "openrlhf_kl_clamp": ("", ["kl-capped"]),
    "openrlhf_k1_loss": ("k1", ["kl-estimator-as-loss"]),
    "torchtune_mean_kept": ("", ["mean-kept"]),
    "torchtune_one_token": ("", ["normalise-one-sample"]),
    "torchtune_gap": ("", ["gap-discounted"]),
    "torchtune_masked_overflow": ("", ["masked-overflow"]),
}
TITLES = {
    "group_advantages": "group advantages",
    "token_loss": "token loss",
    "token_log_probs": "log-probabilities",
    "token_rewards": "score placement",
    "response_mask": "response mask",
    "kl_loss": "KL",
    "token_gae": "token GAE",
    "standardize": "whitening",
    "masked_mean": "masked mean",
    "value_loss": "value loss",
}
BFLOAT16 = {"dtype": "bfloat16"}


def check(name, subject, function, **options):
    """One row of the results."""
    report = oracle.check_function(name, function, framework="torch", patch=False, **options)
    return TITLES[name], subject + (f", in {options['dtype']}" if options else ""), report


if __name__ == "__main__":
    run.main(PAGE, LIBRARIES, REPRODUCTIONS, "The deviations")
