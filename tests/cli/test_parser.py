import shlex
from pathlib import Path
from typing import Annotated

import pytest

from refppo.cli.parser import HelpWantedError, overview, parse
from tests.helpers import refuses


def copy(
    sources: Annotated[list[Path], "What to copy."],
    *,
    how_many: Annotated[int | None, "At most 100% of them."] = None,
    share: Annotated[float, "How much of each."] = 1,
    tag: Annotated[list[str], "Labels."],
    loud: Annotated[bool, "Say so."] = False,
):
    """Copy things.

    Line by
    line.
    """


def fit(
    name: Annotated[str, ""],
    env: Annotated[str | None, ""] = "here",
    *,
    resume: Annotated[bool, ""] = False,
    **settings,
):
    """Fit things."""


def parsed(command, line):
    return parse(command, shlex.split(line))


def test_parameters_become_positional_arguments_and_flags_of_their_types():
    assert parsed(copy, "a_b c --how-many 3 --share 0.5 --tag x y --tag 7 --loud") == {
        "sources": [Path("a_b"), Path("c")],
        "how_many": 3,
        "share": 0.5,
        "tag": ["x", "y", "7"],
        "loud": True,
    }


def test_flags_that_were_left_out_are_left_to_the_function():
    assert parsed(fit, "a") == {"name": "a", "env": "here"}
    assert parsed(fit, "a 7") == {"name": "a", "env": "7"}


@pytest.mark.parametrize(
    ("line", "settings"),
    [
        ("--total_steps 1e6 --seed 0", {"total_steps": 1e6, "seed": 0}),
        ("--eval_env=a_b=c_d", {"eval_env": "a_b=c_d"}),
        ("--no-scale-rewards --tensorboard", {"scale_rewards": False, "tensorboard": True}),
        ("--target-kl none --target-return -100", {"target_kl": None, "target_return": -100}),
        ("--target-return -1e2", {"target_return": -100}),
        ("--target-return -.5e1", {"target_return": -5}),
        ("--target-return -1_000", {"target_return": -1000}),
        ("--hidden-sizes 8 4", {"hidden_sizes": [8, 4]}),
        ("--hidden-sizes 8,4", {"hidden_sizes": [8, 4]}),
        ("--hidden-sizes [8, 4]", {"hidden_sizes": [8, 4]}),
        ("--hidden-sizes '(8, 4)'", {"hidden_sizes": [8, 4]}),
        ("--hidden-sizes []", {"hidden_sizes": []}),
        ("--signals a:X --signals X:b,b:X", {"signals": ["a:X", "X:b", "b:X"]}),
        ("--env-kwargs a=1 b=x=y --env-kwargs c=[no]", {"env_kwargs": {"a": 1, "b": "x=y", "c": [False]}}),
        ("""--env-kwargs '{"a": "b=c"}' d=2""", {"env_kwargs": {"a": "b=c", "d": 2}}),
        ("""--env-kwargs d=2 '{"a": 1}'""", {"env_kwargs": {"a": 1, "d": 2}}),
    ],
)
def test_every_setting_is_a_flag_and_is_read_as_people_type_it(line, settings):
    assert parsed(fit, f"a b {line}") == {"name": "a", "env": "b"} | settings


@pytest.mark.parametrize(
    ("command", "line", "message"),
    [
        (fit, "a --env-kwargs size", "cannot read the argument 'size'; write key=value"),
        (fit, "a --env-kwargs a=1 a=2", "a key comes twice in a=1 a=2; keep one"),
        (fit, "a --totl-steps=a=5", "there is no setting 'totl_steps'; did you mean total_steps?"),
        (fit, "a --resum", "there is no setting 'resum'; did you mean resume?"),
        (fit, "a --gama 1", "there is no setting 'gama'; did you mean gamma?"),
        (fit, "a b c", "unrecognized arguments: c; see `refppo fit --help`"),
        (fit, "", "the following arguments are required: NAME; see `refppo fit --help`"),
        (copy, "", "the following arguments are required: SOURCES; see `refppo copy --help`"),
        (copy, "a --how 1", "cannot use --how; see `refppo copy --help`"),
        (copy, "a --gamma 1", "cannot use --gamma; see `refppo copy --help`"),
        (copy, "a --how-many x", "argument --how-many: invalid int value: 'x'; see `refppo copy --help`"),
    ],
)
def test_a_mistake_gets_one_line(command, line, message):
    with refuses(message):
        parsed(command, line)


def help_of(command):
    with pytest.raises(HelpWantedError) as wanted:
        parsed(command, "--help")
    return str(wanted.value)


def test_the_help_is_the_docstring_as_it_was_laid_out_and_each_parameters_own_words():
    assert "\nCopy things.\n\nLine by\nline.\n" in help_of(copy)
    text = " ".join(help_of(copy).split())
    assert "SOURCES What to copy. options:" in text
    assert text.endswith(
        "--how-many HOW_MANY At most 100% of them. --share SHARE How much of each. Default: 1 "
        "--tag TAG [TAG ...] Labels. --loud Say so."
    )
    assert help_of(copy).endswith("Say so.")


def test_the_overview_lists_each_command_with_the_first_line_of_its_help():
    text = overview({"copy": copy, "fit": fit}, "Does things.")
    assert " ".join(text.split()).startswith("usage: refppo [-h] [--version] COMMAND ... Does things. ")
    assert "COMMAND copy Copy things. fit Fit things. options:" in " ".join(text.split())
    assert text.endswith("  show the version and exit")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--seed=1 -1 -2", ("-1", "-2")),
        ("-1 -2", ("-1", "-2")),
        ("--resume a -2", ("a", "-2")),
        ("-- -1e2 --b", ("-1e2", "--b")),
    ],
)
def test_a_negative_number_that_follows_no_flag_is_an_argument_of_its_own(line, expected):
    assert (parsed(fit, line)["name"], parsed(fit, line)["env"]) == expected


def test_the_help_gives_each_settings_reason_and_default():
    text = " ".join(help_of(fit).split())
    assert "--eval-episodes VALUE The number of episodes in an evaluation. Default: 20 " in text
    assert "--signals ITEM [ITEM ...] module:Class of each further reward signal. Default: () " in text
    assert "--no-tensorboard Also write the log for TensorBoard. Default: False" in text


def launch(name: Annotated[str, "What."], *, loud: Annotated[bool, "How."] = False, after_dashes=()):
    """Start something."""


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a", {"name": "a"}),
        ("a --", {"name": "a", "after_dashes": []}),
        (
            "a --loud -- --my_flag -1 -- b",
            {"name": "a", "loud": True, "after_dashes": ["--my_flag", "-1", "--", "b"]},
        ),
    ],
)
def test_words_after_two_dashes_are_passed_on_as_they_were_typed(line, expected):
    assert parse(launch, line.split()) == expected


def test_a_command_that_passes_nothing_on_takes_words_after_two_dashes_as_arguments():
    def show(name: Annotated[str, "What."]):
        """Show something."""

    assert parse(show, ["--", "-a"]) == {"name": "-a"}
