import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from refppo.core.networks import network
from refppo.like.spellings import read_activation, read_layers, read_mapping, read_schedule
from tests.helpers import refuses

LITERALS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text(),
    lambda parts: st.lists(parts) | st.dictionaries(st.text(), parts),
    max_leaves=5,
)


@given(st.dictionaries(st.text(), LITERALS))
def test_a_printed_mapping_is_read_back_equal(mapping):
    assert read_mapping("a", repr(mapping), [*mapping]) == mapping


@pytest.mark.parametrize(
    ("text", "mapping"),
    [
        (" dict(a=-1.5, b=(1, 2))\n", {"a": -1.5, "b": (1, 2)}),
        ("{'a': [dict(b=nn.ReLU)]}", {"a": [{"b": "nn.ReLU"}]}),
        ("dict(a=exit(code=1), b=dict(c))", {"a": "exit(code=1)", "b": "dict(c)"}),
    ],
)
def test_source_is_parsed_and_never_run(text, mapping):
    assert read_mapping("a", text, ["a", "b"]) == mapping


@pytest.mark.parametrize(
    "text", ["dict(", "[1]", "{[1]: 2}", "{**a}", "-" * 9999 + "1", "1" + "+1" * 9999], ids=range(6)
)
def test_text_that_is_no_mapping_is_refused(text):
    with refuses(f"a is {text!r}; give a mapping, or text such as 'dict(key=1)'"):
        read_mapping("a", text, ["a", "b"])


@pytest.mark.parametrize(
    ("value", "schedule"),
    [
        (0.5, (0.5, False)),
        ("3e-4", ("3e-4", False)),
        ("lin_3e-4", ("3e-4", True)),
        (lambda remaining: 0.5, (0.5, False)),
        (lambda remaining: remaining * 3 / 10, (0.3, True)),
        (lambda remaining: 0.5 * min(remaining, 1), (0.5, True)),
    ],
)
def test_a_schedule_is_constant_or_falls_to_zero(value, schedule):
    assert read_schedule("a", value) == schedule


@pytest.mark.parametrize(
    "schedule", [lambda left: (1 + left) / 2, lambda left: max(left, 0.001), lambda left: left**2]
)
def test_any_other_schedule_is_refused(schedule):
    with refuses("a is a schedule that refppo lacks; give a number, or one that falls linearly to 0"):
        read_schedule("a", schedule)


@pytest.mark.parametrize("value", [nn.LeakyReLU, "torch.nn.LeakyReLU", "LeakyReLU"])
def test_an_activation_is_a_class_or_its_name(value):
    assert read_activation(value) == "leaky_relu"


def test_an_activation_that_refppo_lacks_is_refused():
    with refuses("activation_fn is Mish; give one of torch's Tanh, ReLU, LeakyReLU, ELU, GELU, SiLU"):
        read_activation(nn.Mish)


def test_a_network_that_net_arch_leaves_out_has_no_hidden_layer():
    assert read_layers({"pi": [8]}) == ([8], [])
    assert read_layers([{"vf": [4]}]) == ([], [4])
    with refuses("net_arch has the key 'qf'; refppo takes only pi, vf"):
        read_layers({"pi": [8], "qf": [8]})


@pytest.mark.parametrize("kind", [nn.Tanh, nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU])
def test_a_network_gets_the_class_that_was_named(kind):
    assert type(network([1, 1], 1, 1, read_activation(kind))[1]) is kind
