from collections import OrderedDict

import pytest
import yaml

from refppo.runs.yaml_loader import SettingsLoader
from tests.helpers import refuses


def read(text):
    return yaml.load(text, SettingsLoader)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[3e-4, -1E6, 1.5e3, .5e1, 1_0e1, '3e-4', e4]", [3e-4, -1e6, 1500.0, 5.0, 100.0, "3e-4", "e4"]),
        ("[010, -0_10_, 100_000, 0x10, 0]", [10, -10, 100_000, 16, 0]),
        ("!!python/tuple [8, 8]", [8, 8]),
        ("[&word on, {*word : 1, 3e-4: 2, 08: 3}]", [True, {"on": 1, "3e-4": 2, "08": 3}]),
        ("[1:30, 2020-01-01, 2020-01-01 10:00:00]", ["1:30", "2020-01-01", "2020-01-01 10:00:00"]),
        ("[no, On, null, .inf, !!str 123]", [False, True, None, float("inf"), "123"]),
        ("{off: 1, 'true': 2, '0': 3}", {"off": 1, "true": 2, "0": 3}),
        ("[&base {a: 1, b: 2}, {<<: *base, b: 3}]", [{"a": 1, "b": 2}, {"a": 1, "b": 3}]),
    ],
)
def test_values_are_read_as_people_mean_them(text, value):
    assert repr(read(text)) == repr(value)


def test_pyyamls_own_loader_is_left_as_it_was():
    assert yaml.safe_load("[3e-4, 010]") == ["3e-4", 8]


@pytest.mark.parametrize("key", ["0", "-12", "0.5", "1.0e+30", ".inf", "true", "false", "null", "[a]"])
def test_a_key_that_is_not_text_is_refused_rather_than_turned_into_text(key):
    with refuses("has a key on line 2 that is not text; quote it"):
        read(f"a:\n  - {key}: 1")


def test_a_key_is_given_once():
    with refuses("has b again on line 3; keep one"):
        read("a:\n  b: 1\n  b: 2")


def test_aliases_may_stand_for_a_hundred_thousand_values():
    rows = f"&row [{'0,' * 368}], {'*row,' * 270}"  # 271 lists of 368 are 99,999 values, and the whole is one
    assert len(read(f"[{rows}]")) == 271
    with refuses("expands to more than 100000 values; use fewer aliases"):
        read(f"[{rows} 0]")


def test_an_ordered_dict_is_read_as_the_mapping_that_was_dumped():
    settings = {"batch_size": 256, "policy_kwargs": {"net_arch": [8]}, "off": "lin_0.2"}
    assert yaml.load(yaml.dump(OrderedDict(settings)), SettingsLoader) == settings
    with refuses("has a again on line 2; keep one"):
        yaml.load("!!python/object/apply:collections.OrderedDict\n- [[a, 1], [a, 2]]", SettingsLoader)


def test_no_other_python_object_is_made():
    with pytest.raises(yaml.YAMLError, match="could not determine a constructor"):
        read("!!python/object/apply:builtins.dict\n- [[a, 1]]")
