import shlex
from pathlib import Path

import pytest

from refppo.cli.parser import parse
from tests.helpers import refuses


def copy(sources: list[Path], *, how_many: int | None = None, share: float = 1, tag: list[str], loud: bool):
    """Copy things.

    --how-many  a line of its own
    """


def fit(name: str, env: str | None = "here", *, resume: bool = False, **settings):
    pass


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
        (fit, "a --n-steps=a=5", "there is no setting 'n_steps'; here it is called rollout_steps"),
        (fit, "a --resum", "there is no setting 'resum'; did you mean resume?"),
        (fit, "a --gama 1", "there is no setting 'gama'; did you mean gamma?"),
        (fit, "a b c", "cannot use c; see `refppo fit --help`"),
        (fit, "", "the following arguments are required: NAME; see `refppo fit --help`"),
        (copy, "", "the following arguments are required: SOURCES; see `refppo copy --help`"),
        (copy, "a --gamma 1", "cannot use --gamma; see `refppo copy --help`"),
        (copy, "a --how-many x", "argument --how-many: invalid int value: 'x'; see `refppo copy --help`"),
    ],
)
def test_a_mistake_gets_one_line(command, line, message):
    with refuses(message):
        parsed(command, line)


def help_of(command, capsys):
    with pytest.raises(SystemExit):
        parsed(command, "--help")
    return capsys.readouterr().out


def test_the_help_is_the_docstring_as_it_was_laid_out(capsys):
    assert "\nCopy things.\n\n--how-many  a line of its own\n" in help_of(copy, capsys)


def test_the_help_gives_each_settings_reason_and_default(capsys):
    text = " ".join(help_of(fit, capsys).split())
    assert "--gamma VALUE The discount. The paper's. Default: 0.99 " in text
    assert "--signals ITEM [ITEM ...] module:Class of each further reward signal. Default: () " in text
    assert "--no-tensorboard Also write the log for TensorBoard. Default: False" in text
