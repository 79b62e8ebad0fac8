"""Names the bug in anyone's PPO. It shares no code with the rest of refppo, and never imports torch.

Each `check_*` takes a function, and the options of `check_function`. It reads the function's parameter names
and passes what they ask for, so a lambda is the whole adapter.
"""

from functools import partial

from refppo.oracle import reference as reference
from refppo.oracle.catalogue import explain as explain
from refppo.oracle.errors import InputError as InputError
from refppo.oracle.files.dumps import check_arrays as check_arrays
from refppo.oracle.files.paths import check_file as check_file
from refppo.oracle.files.paths import check_files as check_files
from refppo.oracle.functions import check_function as check_function
from refppo.oracle.functions import load_function as load_function
from refppo.oracle.probes import check_trainer as check_trainer
from refppo.oracle.report import Finding as Finding
from refppo.oracle.report import Report as Report
from refppo.oracle.rollout import Script as Script
from refppo.oracle.rollout import check_rollout as check_rollout
from refppo.oracle.scripts import check_script as check_script
from refppo.oracle.update import check_update as check_update
from refppo.oracle.vectors import write_vectors as write_vectors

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
check_group_advantages = partial(check_function, "group_advantages")
check_token_loss = partial(check_function, "token_loss")
check_token_log_probs = partial(check_function, "token_log_probs")
check_token_rewards = partial(check_function, "token_rewards")
check_response_mask = partial(check_function, "response_mask")
check_minibatches = partial(check_function, "minibatches")
