"""Names the bug in anyone's PPO. It shares no code with the rest of refppo, and needs only NumPy.

Each `check_*` takes a function, and the options of `check_function`. It reads the function's parameter names
and passes what they ask for, so a lambda is the whole adapter.
"""

from functools import partial

from refppo.oracle import reference
from refppo.oracle.errors import InputError
from refppo.oracle.files.dumps import check_arrays, check_file
from refppo.oracle.files.vectors import write_vectors
from refppo.oracle.formulas import explain
from refppo.oracle.functions import check_function, load_function
from refppo.oracle.report import Finding, Report

check_gae = partial(check_function, "gae")
check_returns = partial(check_function, "returns")
check_standardize = partial(check_function, "standardize")
check_policy_loss = partial(check_function, "policy_loss")
check_clip_fraction = partial(check_function, "clip_fraction")
check_value_loss = partial(check_function, "value_loss")
check_log_prob = partial(check_function, "log_prob")
check_entropy = partial(check_function, "entropy")
check_entropy_loss = partial(check_function, "entropy_loss")
check_kl = partial(check_function, "kl")
check_kl_loss = partial(check_function, "kl_loss")
check_running_moments = partial(check_function, "running_moments")
check_reward_accumulator = partial(check_function, "reward_accumulator")
check_token_gae = partial(check_function, "token_gae")
check_masked_mean = partial(check_function, "masked_mean")
check_minibatches = partial(check_function, "minibatches")

__all__ = [
    "Finding", "InputError", "Report", "check_arrays", "check_clip_fraction", "check_entropy", "check_entropy_loss", "check_file", "check_function", "check_gae", "check_kl", "check_kl_loss", "check_log_prob", "check_masked_mean", "check_minibatches", "check_policy_loss", "check_returns", "check_reward_accumulator", "check_running_moments", "check_standardize", "check_token_gae", "check_value_loss", "explain", "load_function", "reference", "write_vectors",
]
