"""Answers to the vectors, as a port would work them out from the inputs."""

import numpy as np

from refppo.oracle.vectors import SUITES, grade


def inputs_of(suite):
    """Without the search for what each case exposes, which takes a while."""
    piece = SUITES[suite]
    return [{name: piece.formula.compute(name, case) for name in piece.inputs} for case in piece.cases]


def answers(suite, port):
    listed = [
        {"id": number} | {key: np.asarray(value).tolist() for key, value in port(**inputs).items()}
        for number, inputs in enumerate(inputs_of(suite))
    ]
    return {"version": 2, "suite": suite, "answers": listed[::-1]}


def graded(suite, port):
    return grade(answers(suite, port))


def squared_error(values, returns, mask, **_):
    errors = (values - returns) * mask
    return {"loss": np.square(errors).sum() / sum(mask), "values_gradient": 2 * errors / sum(mask)}


def unmasked(values, returns, **_):
    return squared_error(values, returns, np.ones(len(values)))
