"""The PPO update in JavaScript, from `refppo vectors` to `refppo check`, right and with planted bugs."""

import shutil
import subprocess
from pathlib import Path

import pytest

from refppo import oracle

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")]
EXAMPLES = Path(__file__).parents[2] / "examples"
# What is replaced and by what, a suite that must fail, and the name of the bug if it has one.
BUGS = [
    (
        "  for (let n = 0; n < rewards[0].length; n++) {\n    let carried = 0;",
        "  let carried = 0;\n  for (let n = 0; n < rewards[0].length; n++) {",
        "gae",
        "trace-crosses-environment",
    ),
    (
        "rewards.map((row) => row.map(() => 0))",
        "Array(rewards.length).fill(rewards[0].map(() => 0))",
        "gae",
        None,
    ),
    ("terminated[t][n] ? 0 :", "terminated[t][n] && !truncated[t][n] ? 0 :", "gae", "terminal-bootstrapped"),
    ("gamma * future - values[t][n]", "gamma * (future - values[t][n])", "gae", "baseline-discounted"),
    ("(a - center) ** 2", "a ** 2", "standardize", "normalise-wrong-divisor"),
    ("(a - center) / (std + 1e-8)", "a - center / (std + 1e-8)", "standardize", None),
    ("Math.max(...logits)", "Math.max(0, ...logits)", "categorical_log_prob", "softmax-overflow"),
    ("(logs[k] + entropy)", "(logs[k] - entropy)", "categorical_entropy", "gradient-mismatch"),
    ("-p * (logs[k] + entropy)", "-p * (logits[k] + entropy)", "categorical_entropy", "gradient-mismatch"),
    (
        "zs.map((z) => z * z - 1)",
        "zs.map((z, k) => (z * z - 1) / stds[k])",
        "gaussian_log_prob",
        "gradient-mismatch",
    ),
    (
        "- logStds[k] - LOG_TWO_PI / 2)),",
        "- logStds[k])) - LOG_TWO_PI / 2,",
        "gaussian_log_prob",
        "gaussian-constant",
    ),
    (
        "-term / plain.length",
        "-term / plain.filter((p, j) => p <= clipped[j]).length",
        "policy_loss",
        "gradient-mismatch",
    ),
    ("term <= clipped[i]", "term < clipped[i]", "policy_loss", "clip-wrong-in-gradient"),
    (
        "g * Math.min(1, maxNorm / (norm + 1e-6))",
        "(norm * norm > maxNorm ? (g * maxNorm) / (norm + 1e-6) : g)",
        "gradient_clipping",
        None,
    ),
    ("(1 - beta2 ** count)", "(1 - (beta2 ^ count))", "adam", None),
    (
        "    return w - (learningRate * m)",
        "    first[i] = m; second[i] = v;\n    return w - (learningRate * m)",
        "adam",
        "adam-correction-stored",
    ),
    (
        "state = step(state, clip",
        "state = step({ ...state, count: epoch }, clip",
        "update",
        "adam-counts-epochs",
    ),
    ("dEntropy[k]) / rows.length", "dEntropy[k]) / batch.advantages.length", "update", None),
    (
        "sum(dOutputs.map((row) => row[size + k]))",
        "mean(dOutputs.map((row) => row[size + k]))",
        "update_gaussian",
        None,
    ),
    ("[rows[i], rows[j]] = [rows[j], rows[i]];", "rows[i] = rows[j]; rows[j] = rows[i];", "update", None),
    # These twenty were written apart from those above, and nothing in the oracle was changed for them.
    (
        "const future = terminated[t][n] ? 0",
        "const future = terminated[t][n] || truncated[t][n] ? 0",
        "gae",
        "truncation-as-termination",
    ),
    (
        "if (terminated[t][n] || truncated[t][n]) carried = 0;",
        "if (terminated[t][n]) carried = 0;",
        "gae",
        "truncation-not-a-boundary",
    ),
    (
        "for (let n = 0; n < rewards[0].length; n++) {\n    let carried = 0;",
        "let carried = 0;\n  for (let n = 0; n < rewards[0].length; n++) {",
        "gae",
        "trace-crosses-environment",
    ),
    (
        "rewards.map((row) => row.map(() => 0))",
        "Array(rewards.length).fill(Array(rewards[0].length).fill(0))",
        "gae",
        None,
    ),
    (
        "Math.sqrt(mean(advantages.map((a) => (a - center) ** 2)))",
        "mean(advantages.map((a) => (a - center) ** 2))",
        "standardize",
        "normalise-wrong-divisor",
    ),
    (
        "const top = Math.max(...logits);\n"
        "  const logSum = top + Math.log(sum(logits.map((z) => Math.exp(z - top))));",
        "const logSum = Math.log(sum(logits.map(Math.exp)));",
        "categorical_log_prob",
        "softmax-overflow",
    ),
    ("-p * (logs[k] + entropy)", "-p * (1 - p) * (logs[k] + 1)", "categorical_entropy", "gradient-mismatch"),
    (
        "- logStds[k] - LOG_TWO_PI / 2)),",
        "- logStds[k])) - LOG_TWO_PI / 2,",
        "gaussian_log_prob",
        "gaussian-constant",
    ),
    (
        "zs.map((z) => z * z - 1)",
        "zs.map((z, k) => (z * z - 1) / stds[k])",
        "gaussian_log_prob",
        "gradient-mismatch",
    ),
    (
        "term <= clipped[i] ?",
        "Math.abs(ratios[i] - 1) <= clipRange ?",
        "policy_loss",
        "clip-wrong-in-gradient",
    ),
    ("-term / plain.length", "-advantages[i] / plain.length", "policy_loss", "ratio-missing-in-gradient"),
    ("(2 * e) / errors.length", "e / errors.length", "value_loss", "gradient-scaled"),
    (
        "g * Math.min(1, maxNorm / (norm + 1e-6))",
        "(g * maxNorm) / (norm + 1e-6)",
        "gradient_clipping",
        "clip-scales-up",
    ),
    ("(Math.sqrt(v) + epsilon)", "Math.sqrt(v + epsilon)", "adam", "adam-wrong-root"),
    (
        "return { weights, first, second, count };",
        "return { weights, first, second, count: count - 1 };",
        "update",
        "adam-step-count",
    ),
    ("dEntropy[k]) / rows.length", "dEntropy[k]) / batch.advantages.length", "update", None),
    ("row[size + k]", "row[k]", "update_gaussian", None),
    (
        "[take(batch.observations), take(batch.actions)]",
        "[rows.map((_, i) => batch.observations[i]), take(batch.actions)]",
        "update",
        None,
    ),
    (
        "order.slice(start, start + batch.minibatch_size)",
        "order.splice(start, batch.minibatch_size)",
        "update",
        None,
    ),
    (
        "const order = shuffled(batch.advantages.length);",
        "state = { ...state, first: weights.map(() => 0), second: weights.map(() => 0), count: 0 };\n"
        "    const order = shuffled(batch.advantages.length);",
        "update",
        "optimizer-state-reset",
    ),
]


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    return oracle.write_vectors(tmp_path_factory.mktemp("vectors"))[0].parent


def answer(vectors, folder, old="", new=""):
    for name in ("gae.js", "ppo.js"):
        source = (EXAMPLES / name).read_text(encoding="utf-8")
        (folder / name).write_text(source.replace(old, new), encoding="utf-8")
    subprocess.run(["node", folder / "ppo.js", vectors, folder / "answers"], check=True)
    return folder / "answers"


def test_the_example_conforms_in_every_suite_that_it_answers(vectors, tmp_path):
    summary = oracle.check_files([answer(vectors, tmp_path)])
    assert (summary.verdict, len(summary.reports)) == ("conforms", 12)


@pytest.mark.parametrize(("old", "new", "suite", "name"), BUGS, ids=range(len(BUGS)))
def test_a_planted_bug_is_caught(vectors, tmp_path, old, new, suite, name):
    report = oracle.check_file(answer(vectors, tmp_path, old, new) / f"{suite}.json")
    assert report.status == 1
    assert name in [None, *(finding.name for finding in report.findings)]
