"""Plant each of the gate's named faults in a copy of core/, run only the oracle, and see what it says.

Only the adapters in examples/oracle are run. These are the reasons for the misses in oracle_faults.json:

- Four wrong default arguments: the oracle passes every argument.
- Three wrong minibatch sizes with an LSTM, two ways to count padding in the entropy, and
  memory-detached-between-steps: the update check has no recurrent model.
- critic-features-detached, kl-stop-on-mean-so-far and standardize-each-signal: the update's adapter has no
  shared encoder, no target KL and no second signal.
- gumbel-noise-shared-by-parts: the rollout check has no action with several discrete parts.
- cast-before-normalising and table-keeps-first-dtype: the scripted observations are float32, with no large
  offset.
- fused-adam-on-a-slice: no weight of the update's model is a slice of another.
- squashed-not-rescaled: what is left is an unscaled Gaussian, which many libraries use by design.
- mean-of-means: it only weights the minibatches wrongly in what is logged.
- Subtracting the epsilon when standardising: the change is below the tolerance.
- A logger that is None: it changes no number.

python -m benchmarks.oracle_faults [--out FILE] [NAME ...]
"""

import argparse
import json
import multiprocessing
import shutil
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from mutation.faults import plant, read_catalogue

# Adapters in examples/oracle. The probes train for real, so they run only where the others saw nothing.
EXACT, PROBES = ["own_functions", "own_rollout", "own_update"], "own_probes"


def findings(folder, adapter):
    """In a fresh process: the kind and name of each finding on the refppo in `folder`."""
    sys.path.insert(0, folder)
    try:
        reports = import_module(f"examples.oracle.{adapter}").reports()
    except Exception as error:
        return [("raised", type(error).__name__)]
    return sorted({(each.kind, each.name) for report in reports.values() for each in report.findings})


def examine(fault, adapters):
    with TemporaryDirectory() as folder:
        shutil.copytree("refppo", Path(folder, "refppo"), ignore=shutil.ignore_patterns("__pycache__"))
        if fault:
            file = Path(folder, fault.file)
            file.write_text(plant(fault, {fault.file: file.read_text()}).source)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return {adapter: pool.apply(findings, (folder, adapter)) for adapter in adapters}


def news(found, before):
    """What each adapter found that it did not find on the unchanged code."""
    fresh = {adapter: [each for each in found[adapter] if each not in before[adapter]] for adapter in found}
    return {adapter: items for adapter, items in fresh.items() if items}


def outcome(fault, found):
    items = [each for items in found.values() for each in items]
    kinds = {kind for kind, _ in items}
    if ("fault", fault.name) in items:
        return "named"
    if "fault" in kinds:
        return "named as another fault"
    if kinds & {"unexplained", "crashed"}:
        return "caught"
    if "raised" in kinds:
        return "raised an error"
    return "seen as a convention" if kinds else "missed"


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--out", type=Path)
    given = parser.parse_args(argv)
    faults = {each.name: each for each in read_catalogue().fault if each.file.startswith("refppo/core/")}
    if unknown := set(given.names) - set(faults):
        parser.error(f"core/ has no named fault {unknown.pop()}")
    import_module("torch._dynamo")  # once, and not in every process

    before = examine(None, [*EXACT, PROBES])
    if wrong := [each for items in before.values() for each in items if each[0] != "convention"]:
        sys.exit(f"the unchanged code does not pass: {wrong}")
    results = {}
    for name in given.names or faults:
        found = news(examine(faults[name], EXACT), before) or news(examine(faults[name], [PROBES]), before)
        names = {adapter: " ".join(each for _, each in items) for adapter, items in found.items()}
        results[name] = {"outcome": outcome(faults[name], found), **names}
        print(name, json.dumps(results[name]), flush=True)
    totals = Counter(result["outcome"] for result in results.values())
    print(dict(totals))
    if given.out:
        summary = {"format_version": 1, "totals": totals, "faults": results}
        given.out.write_text(json.dumps(summary, indent=1) + "\n")


if __name__ == "__main__":
    main()
