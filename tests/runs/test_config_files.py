import codecs

import pytest

from refppo import InputError
from refppo.runs.config_files import read_config, read_scalar, read_value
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
        ("a: &one 1\nb: *one", "uses the alias *one; write the value out"),
        ("gamma = 1", "holds no settings; write `name: value` lines, or name a TOML file .toml"),
        ("format_version: 2", "has format version 2, and this refppo reads 1; upgrade it"),
        ("env: café".encode("latin-1"), "is not UTF-8 text; save it as that"),
    ],
)
def test_what_is_ambiguous_or_unreadable_is_refused_with_its_cause(read, content, problem):
    with refuses(f"a.yaml {problem}"):
        read(content)


@pytest.mark.parametrize("content", ["a = 1\na = 2", "a = " + "[" * 5000])
def test_broken_toml_is_refused_with_the_parsers_reason(read, content):
    with pytest.raises(InputError, match=r"^a\.toml is not valid TOML: (Cannot overwrite|maximum recursion)"):
        read(content, "a.toml")


def test_a_python_tag_builds_nothing(read):
    assert read("a: !!python/object/apply:os.getcwd []") == {"a": []}


def test_nesting_may_be_sixteen_deep_and_breadth_is_no_depth(read):
    assert len(read(f"a: {'[' * 15}{']' * 15}\nb: [{'[], ' * 20}]")["b"]) == 20
    with refuses("a.yaml is nested more than 16 deep"):
        read("a: " + "[" * 16 + "]" * 16)


def test_a_file_may_have_a_hundred_thousand_bytes(read):
    assert read("#" * 100_000, "a.toml") == {}
    with refuses("a.toml is larger than 100000 bytes, so it is no config file"):
        read("#" * 100_001, "a.toml")


def test_a_list_as_a_key_gets_its_line_too():
    with refuses("'{[{0: 1}]: 5}' has the key 0, but keys can only be text; quote it"):
        read_value("{[{0: 1}]: 5}")


def test_a_tab_inside_yaml_quotes_is_kept(tmp_path):
    (tmp_path / "a.yaml").write_text("env: 'a\tb'")
    assert read_config(tmp_path / "a.yaml") == {"env": "a\tb"}


@pytest.mark.parametrize("key", ["0", "0.5"])
def test_a_number_as_a_key_is_refused_rather_than_turned_into_text(key):
    with refuses(f"'{{{key}: 5}}' has the key {key}, but keys can only be text; quote it"):
        read_value(f"{{{key}: 5}}")
    assert read_value(f"{{'{key}': 5, on: 6}}") == {key: 5, "on": 6}
