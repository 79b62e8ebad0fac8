"""The oracle's commands. Each imports it late, so that --help is quick."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from refppo.cli.parser import Result
from refppo.errors import InputError


@contextmanager
def _oracle() -> Iterator[ModuleType]:
    from refppo import oracle

    try:
        yield oracle
    except oracle.InputError as error:
        raise InputError(error) from error


def check(
    what: Annotated[
        list[str],
        "A script; or files and folders; or a check's name and then MODULE:FUNCTION or FILE.py:FUNCTION.",
    ],
    *,
    framework: Annotated[
        str | None, "The arrays that a function takes: numpy, torch or jax. By default this is detected."
    ] = None,
    layout: Annotated[
        str | None, "The arrays' axes: time-major [T, N], batch-major [N, T] or single [T]."
    ] = None,
    num_envs: Annotated[int | None, "The number of environments, if a file's arrays are flattened."] = None,
    dones_mark: Annotated[str | None, "ends or starts: which step of an episode a file's dones mark."] = None,
    accept: Annotated[list[str] | None, "The names of faults that are deliberate, and should pass."] = None,
    expect: Annotated[list[str] | None, "The conventions that the code must follow, and no others."] = None,
    dtype: Annotated[
        str | None, "bfloat16 or float16, to report the precision that a function loses."
    ] = None,
    gamma: Annotated[float | None, "The discount that a script should use, or that a file lacks."] = None,
    gae_lambda: Annotated[float | None, "GAE's lambda, used in the same way as --gamma."] = None,
    clip_range: Annotated[float | None, "The clip range, used in the same way as --gamma."] = None,
    timeout: Annotated[float | None, "Seconds for a script to make its first updates. Default: 120"] = None,
    no_patch: Annotated[bool, "Do not search for a patch that fixes a wrong function or script."] = False,
    patch_timeout: Annotated[float | None, "Seconds for that search. Default: 4, or 60 for a script"] = None,
    json: Annotated[bool, "Print the report as JSON."] = False,
    after_dashes: Sequence[str] = (),
) -> Result:
    """Find the bug in a PPO script, in a function, or in files of arrays or answers.

    A script is executed, unmodified, until it has made its first updates. It is not sandboxed:

      refppo check train.py
      refppo check train.py --gamma 0.99 -- --env-id Pendulum-v1

    A file holds the arrays of a real run, or answers to `refppo vectors`:

      refppo check rollout.npz --gamma 0.99 --gae-lambda 0.95
      refppo check answers.json

    Several files, or a folder, get one summary and one exit status:

      refppo check answers/ dumps/*.csv

    A function is called with test inputs, which are chosen by the names of its parameters:

      refppo check gae mine.py:compute_advantages

      gae                 f(rewards, values, dones, last_value, gamma, gae_lambda)
      returns             f(rewards, dones, last_value, gamma)
      standardize         f(advantages)
      policy_loss         f(log_probs, old_log_probs, advantages, clip_range)
      clip_fraction       f(ratios, clip_range)
      value_loss          f(values, returns)
      log_prob            f(logits, actions) or f(mean, log_std, actions)
      entropy             f(logits) or f(log_std)
      entropy_loss        f(logits, entropy_coef)
      kl                  f(log_probs, old_log_probs)
      kl_loss             f(log_probs, ref_log_probs)
      running_moments     f(batches)
      reward_accumulator  f(rewards, dones, gamma)
      token_gae           f(rewards, values, mask, gamma, gae_lambda)
      masked_mean         f(values, mask)
      group_advantages    f(rewards, group_ids) or f(rewards, group_size)
      token_loss          f(log_probs, old_log_probs, advantages, mask, clip_range)
      token_log_probs     f(logits, tokens, temperature)
      token_rewards       f(scores, mask)
      response_mask       f(tokens, eos_token_id, pad_token_id)
      minibatches         f(batch_size, minibatch_size)

    Many bugs are another valid method, used by accident. Use --expect to say which method you mean:

      refppo check token_loss mine.py:loss --expect dapo token-mean

    A collector, an update and a whole trainer are checked in Python, after `from refppo import oracle`:

      oracle.check_rollout(script, critic, observations=observations, rewards=rewards)
      oracle.check_update(lambda case: {"weights": my_update(case)})
      oracle.check_trainer(lambda env_id, gamma, seed: my_train(env_id, gamma, seed))

    For a wrong function or script, the report begins with a patch if a small edit fixes it. Your files are
    not changed: to apply it, pipe the report to `patch -p1` or `git apply`.

    The exit status is 0 if the code is right, 1 if it is wrong, and 2 if the input is bad or inconclusive.
    `refppo explain` lists every input of each check, and every fault.
    """
    options = {"layout": layout, "accept": accept or [], "expect": expect}
    search: dict[str, Any] = {"patch": not no_patch}
    if patch_timeout is not None:
        search["patch_timeout"] = patch_timeout
    first, *others = what
    with _oracle() as oracle:
        if first.endswith(".py"):
            if others:
                raise InputError(
                    f"cannot use {others[0]}; check one script at a time, and put its arguments after --"
                )
            if {framework, dtype, layout, num_envs, dones_mark} != {None}:
                raise InputError(
                    "a script takes no flag that describes arrays: put its own arguments after --"
                )
            settings = {
                "gamma": gamma,
                "gae_lambda": gae_lambda,
                "clip_range": clip_range,
                "timeout": timeout,
            }
            given = {name: value for name, value in settings.items() if value is not None}
            report = oracle.check_script(
                first, after_dashes, accept=options["accept"], expect=expect, **given, **search
            )
        elif timeout is not None or after_dashes:
            raise InputError("--timeout and -- are for a script, as in `refppo check train.py`")
        elif len(others) == 1 and ":" in others[0] and not Path(others[0]).exists():
            if {gamma, gae_lambda, clip_range, num_envs, dones_mark} != {None}:
                raise InputError("a function is tested with many settings; remove the flags that set them")
            loaded = oracle.load_function(others[0])
            report = oracle.check_function(
                first.replace("-", "_"),
                loaded,
                framework=framework,
                dtype="float32" if dtype is None else dtype,
                **options,
                **search,
            )
        elif framework or dtype:
            flag = "--framework" if framework else "--dtype"
            raise InputError(f"{flag} is for a function, as in `refppo check gae MODULE:FUNCTION`")
        elif no_patch or patch_timeout is not None:
            raise InputError("--no-patch and --patch-timeout are for a function or a script")
        else:
            is_several = others or Path(first).is_dir()
            run = partial(oracle.check_files, what) if is_several else partial(oracle.check_file, first)
            run = partial(run, gamma=gamma, gae_lambda=gae_lambda, clip_range=clip_range)
            report = run(**options, num_envs=num_envs, dones_mark=dones_mark)
    return Result(report.to_json() if json else str(report), report.status)


def explain(
    fault: Annotated[str | None, "A fault, convention or function check. By default, all of them."] = None,
) -> Result:
    """Describe a fault, a convention or a function check."""
    with _oracle() as oracle:
        return Result(oracle.explain(fault))


def vectors(folder: Annotated[Path, "The folder for the cases, which are JSON with a schema."]) -> Result:
    """Write test cases for code in any language.

    `refppo check` grades the answers.
    """
    with _oracle() as oracle:
        return Result("\n".join(map(str, oracle.write_vectors(folder))))
