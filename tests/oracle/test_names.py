from refppo.oracle.names import implied, marks_starts, our_name

AS_PEOPLE_WRITE_THEM = """
rewards: Reward r rews rollout/rew_buf b_rewards mb_rewards self.rewards
values: V vals value_preds vpred state_value
next_values: next_vals v_next value_next next_state_value next_values
last_value: last_val last_v bootstrap bootstrap_value next_value Next_Value
terminated: terms terminal terminations is_terminal terminateds
truncated: trunc truncations time_outs
dones: Done is_done done-flag
episode_starts: starts is_first
last_done: next_done
gamma: discount discount_factor \N{GREEK SMALL LETTER GAMMA}
gae_lambda: lam lambda_ lmbda lambd gae_lam \N{GREEK SMALL LETTER LAMDA}
advantages: adv GAE
returns: ret value_targets
standardized: standardized_advantages standardised_advantages normalized_advantages normalised_advantages
standardized: advantages_normalized norm_adv adv_norm
log_probs: logp logprobs log_probability
new_log_probs: new_logp logp_new log_probs_new newlogprob
old_log_probs: old_logp logp_old log_probs_old
ratios: ratio prob_ratio
clip_range: clip clip_coef clip_eps clip_ratio clip_param
value_clip_range: clip_range_vf vf_clip
policy_loss: pg_loss actor_loss
value_loss: v_loss vf_loss critic_loss
old_values: values_old
new_values: values_new
kl: approx_kl
clip_fraction: clipfrac
mask: masks valid
fillers: autoreset
response_mask: token_mask
minibatch_size: mini_batch_len
step: t timestep
environment: env env_id env_idx env_index
"""


def test_common_names_are_known_in_any_case_and_punctuation():
    for line in AS_PEOPLE_WRITE_THEM.strip().splitlines():
        ours, theirs = line.split(": ")
        assert {our_name(name) for name in [ours, f" {ours} ", *theirs.split()]} == {ours}


def test_other_names_are_not():
    assert {our_name(name) for name in ("observations", "", "episode_return", "rewards_b_")} == {None}


def test_dones_marks_first_steps_only_beside_next_done():
    assert marks_starts(["dones", "rollout/Next_Done"])
    assert not marks_starts(["dones", "last_done"])


def test_a_name_stands_in_for_those_that_it_restates():
    pairs = {
        "gamma": "",
        "ratios": "log_probs old_log_probs",
        "probs": "logits",
        "old_probs": "old_logits",
        "std": "log_std",
        "old_std": "old_log_std",
        "kl": "log_probs ref_log_probs",
        "mask": "kept",
        "fillers": "kept",
        "batch_masks": "mask kept",
        "batches": "values advantages splits",
    }
    for name, others in pairs.items():
        assert implied([name]) == {name, *others.split()}
