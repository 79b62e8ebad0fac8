import codecs
import json
import math
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from refppo import InputError
from refppo.runs.config_files import read_config, read_scalar, read_value, settings_in
from tests.helpers import refuses

MEANT = {
    "learning_rate": 0.0003,
    "total_steps": 1_000_000,
    "hidden_sizes": [8, 8],
    "env_kwargs": {"map": "4"},
}
FILES = {
    "a.yaml": "#\nlearning_rate: 3e-4\ntotal-steps: 1e6\nhidden_sizes: [8, 8]\nenv_kwargs:\n  map: '4'\n",
    "a.TOML": "learning_rate = 3e-4\ntotal_steps = 1_000_000\nhidden_sizes = [8, 8]\nenv_kwargs.map = '4'\n",
    "a.JSON": '{\n\t"format_version": 1,\n\t"learning_rate": 3e-4, "total_steps": 1000000,\n'
    '\t"hidden_sizes": [8, 8], "env_kwargs": {"map": "4"}\n}\n',
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_and_read(content, name="a.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_config((tmp_path / name).relative_to(tmp_path))

    return write_and_read


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_settings_however_it_was_saved(read, name):
    text = FILES[name]
    assert read(text, name) == MEANT
    assert read(text.replace("\n", "\r\n").encode("utf-8-sig"), name) == MEANT
    assert read(codecs.BOM_UTF16_LE + text.encode("utf-16-le"), name) == MEANT
    assert read(codecs.BOM_UTF16_BE + text.encode("utf-16-be"), name) == MEANT


@pytest.mark.parametrize(
    ("texts", "value"),
    [
        (["true", "Yes", "ON"], True),
        (["False", "no", "off"], False),
        (["None", "null", "~", ""], None),
        (["100_000", "0100000"], 100_000),
        (["1e5", "100000."], 1e5),
        (["FrozenLake-v1"], "FrozenLake-v1"),
    ],
)
def test_scalars_are_read_as_people_mean_them(texts, value):
    assert {repr(read_scalar(text)) for text in texts} == {repr(value)}


@pytest.mark.parametrize(
    ("text", "value"),
    [("[1, a]", [1, "a"]), ("{a: 1}", {"a": 1}), ('"1"', "1"), ("'no'", "no"), ("a: b", "a: b"), ("2", 2)],
)
def test_a_command_line_value_is_yaml_only_if_it_opens_with_a_bracket_or_quote(text, value):
    assert read_value(text) == value


def test_a_word_in_brackets_on_the_command_line_means_what_it_means_alone():
    assert read_value("{a: None, b: [-.5, 08, no, 'no'], on: 1:30}") == {
        "a": None,
        "b": [-0.5, 8, False, "no"],
        "on": "1:30",
    }
    assert read_value('["\\ud83c\\udf4e"]') == ["\U0001f34e"]


def test_an_unknown_tag_on_the_command_line_is_refused():
    with pytest.raises(InputError, match="could not determine a constructor for the tag '!other'"):
        read_value("[!other 1]")


def test_a_broken_command_line_value_is_quoted_in_the_message():
    with pytest.raises(InputError, match=r"^'\[1' is not valid YAML: while parsing a flow sequence in \S"):
        read_value("[1")


def test_a_file_of_comments_alone_sets_nothing(read):
    assert read("# nothing yet\n") == {}


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("gamma: 1\nepochs: 2\ngamma: 0", "has gamma again on line 3; keep one"),
        ("a: [{b: 1, b: 2}]", "has b again on line 1; keep one"),
        ("total-steps: 1\ntotal_steps: 2", "has total-steps in two spellings; keep one"),
        ('{"a": {"b": 1, "b": 2}}', "has b twice; keep one"),
        ("gamma = 1", "holds no settings; write `name: value` lines, or name a TOML file .toml"),
        ("format_version: 3", "has format version 3, and this refppo reads 2; upgrade it"),
        ("env: café".encode("latin-1"), "is not UTF-8 text; save it as that"),
    ],
)
def test_what_is_ambiguous_or_unreadable_is_refused_with_its_cause(read, content, problem):
    with refuses(f"a.yaml {problem}"):
        read(content)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.toml", "a = 1\na = 2", "TOML: Cannot overwrite"),
        ("a.json", "{a: 1}", "JSON: Expecting property name"),
        ("a.yaml", "a: !!int x", "YAML: invalid literal"),
        ("a.yaml", "a: !!python/object/apply:os.getcwd []", "YAML: could not determine a constructor"),
    ],
)
def test_a_broken_file_is_refused_with_its_own_parsers_reason(read, name, content, reason):
    with pytest.raises(InputError, match=f"^{name} is not valid {reason}"):
        read(content, name)


NESTED = {
    "a.yaml": lambda depth: "a: " + "[" * (depth - 1) + "1" + "]" * (depth - 1),
    "b.yaml": lambda depth: "a: !!omap [b: " + "[" * (depth - 3) + "1" + "]" * (depth - 2),
    "a.json": lambda depth: '{"a":' * depth + "1" + "}" * depth,
    "a.toml": lambda depth: "a" + ".a" * (depth - 1) + " = 1.5",
    "b.toml": lambda depth: "[a" + ' . "="' * (depth - 2) + "]\na = 1",
}


@pytest.mark.parametrize("name", NESTED)
def test_a_value_may_lie_sixteen_deep_however_the_nesting_is_written(read, name):
    assert "a" in read(NESTED[name](16), name)
    for depth in 17, 400 if "yaml" in name else 1100:
        with refuses(f"{name} is nested more than 16 deep"):
            read(NESTED[name](depth), name)


@pytest.mark.parametrize("before", ["", '"#"', "'#'", '"""\n#"""', "'''\n#''''", r'"\"#"', "# '\n"])
def test_a_long_dotted_key_is_refused_before_it_is_parsed_whatever_text_comes_before_it(read, before):
    with refuses("a.toml is nested more than 16 deep"):
        read(f"broken = {{{before}, {'a.' * 17}a = 1", "a.toml")


@pytest.mark.parametrize("form", ['"{}"', "'{}'", '"""\n{}"""', "'''\n{}'''", r'"\\" # {}'])
def test_dots_in_tomls_text_and_numbers_are_no_nesting(read, form):
    numbers = "".join(f"b{number} = [{'0.5, ' * 20}]\n[c{number}.d]\n" for number in range(2))
    tables = "".join(f"[e.f{number}]\n" for number in range(20))
    assert "a" in read(f"a = {form.format('F.' * 30)}\n{numbers}{tables}", "a.toml")


AWKWARD = [
    "none",
    "None",
    "no",
    "",
    "010",
    "08",
    "1:30",
    "2020-01-01",
    "inf",
    "a\tb",
    "\U0001f34e",
    "~",
    "<<",
    "=",
]
AWKWARD += [None, True, 1e-5, 1e30, -math.inf, 10**30, 0, {"on": 1, "1": {}, "true": []}]


@pytest.mark.parametrize(
    ("name", "dump"), [("a.json", json.dumps), ("a.txt", json.dumps), ("a.yaml", yaml.safe_dump)]
)
def test_what_a_formats_own_library_wrote_comes_back_equal(read, name, dump):
    written = {"a": AWKWARD, "b": AWKWARD}  # which in YAML is an alias
    assert json.dumps(read(dump(written), name), sort_keys=True) == json.dumps(written, sort_keys=True)


TEXT = st.text() | st.text("0123456789+-_.:xobnN~ ", max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda parts: st.lists(parts) | st.dictionaries(TEXT, parts),
    max_leaves=8,
)


@given(VALUES)
def test_any_value_survives_json_dump_and_safe_dump(value):
    for name, dump in ("a.json", json.dumps), ("a.yaml", yaml.safe_dump):
        assert settings_in(dump({"a": value}).encode(), Path(name)) == {"a": value}


@pytest.mark.parametrize(
    ("version", "stored", "meant"), [(1, 10_000, None), (1, 20, 20), (2, 10_000, 10_000)]
)
def test_the_cut_off_that_version_1_wrote_by_default_was_nobodys_choice(read, version, stored, meant):
    assert read(f"format_version: {version}\neval_max_steps: {stored}") == {"eval_max_steps": meant}
    assert read("eval_max_steps: 10000") == {"eval_max_steps": 10_000}


def test_a_file_may_have_a_hundred_thousand_bytes(read):
    assert read("#" * 100_000, "a.toml") == {}
    with refuses("a.toml is larger than 100000 bytes, the limit for a config file"):
        read("#" * 100_001, "a.toml")


def test_a_tab_inside_yaml_quotes_is_kept(tmp_path):
    (tmp_path / "a.yaml").write_text("env: 'a\tb'")
    assert read_config(tmp_path / "a.yaml") == {"env": "a\tb"}
