"""The oracle's commands. Each imports it late, so that --help is quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Annotated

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
    what: Annotated[str, "A .npz, .safetensors, .json or .csv file, or the name of a check, such as gae."],
    function: Annotated[str | None, "After a check's name: MODULE:FUNCTION or FILE.py:FUNCTION."] = None,
    *,
    framework: Annotated[
        str | None, "Whose arrays a function takes: numpy, torch or jax. By default it is detected."
    ] = None,
    layout: Annotated[str | None, "time-major for [T, N], batch-major for [N, T], or single for [T]."] = None,
    accept: Annotated[list[str] | None, "The names of faults to count as conventions."] = None,
    gamma: Annotated[float | None, "The discount, if the file lacks it."] = None,
    gae_lambda: Annotated[float | None, "GAE's lambda, if the file lacks it."] = None,
    clip_range: Annotated[float | None, "The clip range, if the file lacks it."] = None,
    json: Annotated[bool, "Print the report as JSON."] = False,
) -> Result:
    """Name the bug in a file of arrays or of answers, or in a function.

    A file holds the arrays of a real run, or answers to `refppo vectors`:

      refppo check rollout.npz --gamma 0.99 --gae-lambda 0.95
      refppo check answers.json

    A function gets the inputs that its parameters name:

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
      minibatches         f(batch_size, minibatch_size)

    A collector, an update and a whole trainer are checked in Python, after `from refppo import oracle`:

      oracle.check_rollout(script, critic, observations=observations, rewards=rewards)
      oracle.check_update(lambda case: {"weights": my_update(case)})
      oracle.check_trainer(lambda env_id, gamma, seed: my_train(env_id, gamma, seed))

    The exit status is 0 if the code is proven right, 1 if it is shown wrong, and 2 if the input cannot tell.
    `refppo explain` lists every input of each check, and every fault.
    """
    options = {"layout": layout, "accept": accept or []}
    with _oracle() as oracle:
        if not function:
            if framework:
                raise InputError("--framework is for a function, as in `refppo check gae MODULE:FUNCTION`")
            report = oracle.check_file(
                what, **options, gamma=gamma, gae_lambda=gae_lambda, clip_range=clip_range
            )
        elif {gamma, gae_lambda, clip_range} != {None}:
            raise InputError("a function is tried at many settings, so only a file takes them as flags")
        else:
            loaded = oracle.load_function(function)
            report = oracle.check_function(what.replace("-", "_"), loaded, framework=framework, **options)
    return Result(report.to_json() if json else str(report), report.status)


def explain(
    fault: Annotated[str | None, "A fault's name. With none, list every check, fault and convention."] = None,
) -> Result:
    """Say what a fault is and how to fix it."""
    with _oracle() as oracle:
        return Result(oracle.explain(fault))


def vectors(folder: Annotated[Path, "Where to write them, as plain JSON with a schema."]) -> Result:
    """Write test cases for code in any language.

    `refppo check` grades the answers.
    """
    with _oracle() as oracle:
        return Result("\n".join(map(str, oracle.write_vectors(folder))))
