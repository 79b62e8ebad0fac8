"""Reads one cell of a table: a number, a truth value, a blank, or the str() of a tensor or an array."""

import math
import re

# As programs write them, and as spreadsheets do in English, German, French, Spanish, Italian, Portuguese,
# Dutch, Swedish, Danish, Finnish, Polish, Czech, Hungarian and Russian.
TRUE = "true yes np.true_ wahr vrai verdadero vero verdadeiro waar sant sand tosi prawda pravda igaz истина"
FALSE = "false no np.false_ falsch faux falso onwaar falskt falsk epätosi fałsz nepravda hamis ложь"
BLANK = "na n/a #n/a #nv <na> null none nil undefined - \N{EN DASH} \N{EM DASH}"
WORDS = dict.fromkeys(TRUE.split(), 1.0) | dict.fromkeys(FALSE.split(), 0.0)
WORDS |= dict.fromkeys(["", *BLANK.split()], math.nan)
WRAPPED = re.compile(r"[\w.]+\((.*?)(,\s*\w+=.*)?\)", re.DOTALL)


def read_cell(text: str) -> float | list[float] | None:
    """NaN for a blank, a list for several numbers, and None for anything else.

    >>> [read_cell(text) for text in ("tensor([0.5], grad_fn=<ViewBackward0>)", "[1 2]", "N/A", "one")]
    [0.5, [1.0, 2.0], nan, None]
    """
    inner = wrapped[1] if (wrapped := WRAPPED.fullmatch(text)) else text
    words = re.findall(r"[^][,\s]+", inner) if inner.startswith("[") else [inner]
    try:
        numbers = [_number(word.lower()) for word in words]
    except ValueError:
        return None
    return numbers[0] if len(numbers) == 1 else numbers


def _number(word: str) -> float:
    return WORDS[word] if word in WORDS else float(word.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
