"""The guide says what plain.py does.

Source is read here as text only to compare the quotes. The gate swaps bytecode, so that kills no mutant.
"""

import doctest
import re

from docs.quotes import GUIDE, QUOTE, functions, refresh

PAGE = GUIDE.read_text(encoding="utf-8")


def test_every_quote_is_the_function_as_it_stands():
    assert len(QUOTE.findall(PAGE)) == PAGE.count("```python")
    assert refresh(PAGE) == PAGE, "run `python -m docs.quotes`, and read the prose around what changes"


def test_all_of_the_algorithm_is_quoted():
    assert functions().keys() - QUOTE.findall(PAGE) == {"from_env", "to_env", "make_env", "main"}


def test_a_quote_that_has_drifted_is_brought_back():
    drifted = PAGE.replace("torch.minimum", "torch.maximum")
    assert refresh(drifted) == PAGE != drifted


def test_the_examples_print_what_the_guide_shows():
    text = "\n".join(re.findall(r"^```pycon\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))
    examples = doctest.DocTestParser().get_doctest(text, {}, GUIDE.name, None, None)
    assert doctest.DocTestRunner(verbose=False).run(examples) == (0, PAGE.count("\n>>> "))
