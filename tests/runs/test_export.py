"""The module is compared with `agent.act`, which does the same work by another path, mostly in NumPy."""

import re
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from refppo import InputError, load
from refppo.episode.nested import leaves, map_leaves, stack
from refppo.runs.agent import Agent
from refppo.runs.export import Flatten
from refppo.runs.released import RoundingMoments
from tests.core.helpers import set_layer, small_policy
from tests.helpers import refuses
from tests.runs.helpers import settings

ROOT = Path(__file__).parents[2]
BOX, STEERING, FOUR = spaces.Box(-9, 9, (3,)), spaces.Box(-2, 5, (2,)), spaces.Discrete(4, start=-2)
PARTS, BITS = spaces.MultiDiscrete([2, 4, 3], start=[5, -1, 0]), spaces.MultiBinary(3)
FAR = spaces.Box(1e9, 1e9 + 8, (3,), np.float64)
GRID = spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, -4], [0, 9]])
NESTED = spaces.Dict([("z", BOX), ("a", spaces.Tuple([FOUR, FAR, spaces.Dict({"bits": BITS})]))])


def cnn(space):
    return nn.Sequential(nn.Conv2d(2, 3, 3), nn.Dropout(), nn.Tanh())


def flags(generator, size, dtype=np.int8):
    """At least one is set."""
    return ((generator.random(size) < 0.4) | (np.arange(size) == generator.integers(size))).astype(dtype)


def four_flags(generator):
    return flags(generator, 4, bool)


def part_flags(generator):
    return tuple(flags(generator, size) for size in PARTS.nvec)


def grid_flags(generator):
    return tuple(tuple(flags(generator, size) for size in row) for row in GRID.nvec)


class Case:
    """An agent whose weights and moments are far from their first values, and inputs for it."""

    def __init__(self, sees=BOX, does=STEERING, mask=None, key=None, encoder=None, **changes):
        self.mask, self.key, self.generator = mask, key, np.random.default_rng(0)
        space = spaces.Dict({"board": sees, key: spaces.MultiBinary(4)}) if key else sees
        policy = small_policy(space, does, 1, encoder, **{"hidden_sizes": (6, 5)} | changes)
        self.agent = Agent(policy, settings())
        self.start()
        for weights in policy.parameters():
            spread = 1.5 / np.sqrt(weights[0].numel()) if weights.ndim > 1 else 0.2
            weights.data = torch.tensor(self.generator.normal(0, spread, weights.shape)).float()
        policy.moments.update(torch.tensor(np.array([spaces.flatten(space, self.see()) for _ in range(30)])))
        policy.masking.in_training = {bool(mask or key)}

    def start(self):
        self.space, self.module = deepcopy(self.agent.policy.observation_space), self.agent.as_module()
        self.space.seed(0)

    def see(self):
        observation = self.space.sample()
        return observation | {self.key: flags(self.generator, 4)} if self.key else observation

    def draw(self, batch):
        """The module's inputs, and the outputs that the agent gives. A batch of None is a single input."""
        rows = [self._draw_one() for _ in range(batch or 1)]
        return map_leaves(torch.tensor, stack(rows) if batch else map_leaves(np.asarray, rows[0]))

    def _draw_one(self):
        agent, observation = self.agent, self.see()
        masks = [self.mask(self.generator)] if self.mask else []
        agent.reset()
        agent.memory = state = self.generator.normal(size=agent.memory.shape).astype(np.float32)
        action = agent.act(observation, {"action_mask": masks[0]} if masks else {})
        if agent.policy.memory:
            return (observation, *masks, state), (action, agent.memory)
        return (observation, *masks), action


class Released(Case):
    def __init__(self, name, mask=None):
        self.mask, self.key, self.generator = mask, None, np.random.default_rng(0)
        self.agent = load(ROOT / "tests/data/released/22a71da" / name)
        self.start()


CASES = {
    "box": Case,
    "not normalised": partial(Case, normalize_observations=False),
    "float64 near 1e9": partial(Case, FAR),
    "float64 not normalised": partial(Case, spaces.Box(-2, 2, (3,), float), normalize_observations=False),
    "scalars": partial(Case, spaces.Box(-1, 3, ()), spaces.Box(-1, 3, ())),
    "images": partial(Case, spaces.Box(0, 255, (2, 4, 5), np.uint8), encoder=cnn),
    "discrete observations": partial(Case, FOUR),
    "discrete not normalised": partial(Case, FOUR, normalize_observations=False),
    "multi-discrete observations": partial(Case, GRID),
    "multi-binary observations": partial(Case, spaces.MultiBinary([2, 3])),
    "dict": partial(Case, NESTED),
    "tuple": partial(Case, spaces.Tuple([PARTS, BOX]), encoder=lambda space: nn.Linear(12, 4)),
    "discrete actions": partial(Case, does=FOUR),
    "multi-discrete actions": partial(Case, does=GRID),
    "multi-binary actions": partial(Case, does=spaces.MultiBinary([2, 3])),
    "integer box": partial(Case, does=spaces.Box(-7, 20, (2, 3), np.int16)),
    "box of bytes": partial(Case, does=spaces.Box(0, 255, (2,), np.uint8)),
    "box far from 0": partial(Case, does=FAR),
    "box without bounds": partial(Case, does=spaces.Box(np.float32([-np.inf, 1]), np.float32([np.inf] * 2))),
    "mask": partial(Case, does=FOUR, mask=four_flags),
    "flat mask of parts": partial(Case, does=PARTS, mask=lambda generator: np.hstack(part_flags(generator))),
    "as many flags as parts": partial(
        Case, does=spaces.MultiDiscrete([1, 1]), mask=lambda _: np.int8([1, 1])
    ),
    "tuple of masks": partial(Case, does=PARTS, mask=part_flags),
    "nested tuple of masks": partial(Case, does=GRID, mask=grid_flags),
    "mask of bits": partial(Case, does=BITS, mask=lambda generator: generator.integers(3, size=3)),
    "tuple of bits": partial(Case, does=BITS, mask=lambda generator: tuple(generator.integers(3, size=3))),
    "two flags a bit": partial(
        Case, does=BITS, mask=lambda generator: np.array([flags(generator, 2) for _ in range(3)])
    ),
    "mask in the observation": partial(Case, does=FOUR, key="action_mask"),
    "lstm": partial(Case, memory_size=7),
    "lstm and mask": partial(Case, does=FOUR, mask=four_flags, memory_size=2),
    "lstm and mask in the observation": partial(Case, does=FOUR, key="action_masks", memory_size=2),
    "everything": partial(Case, NESTED, PARTS, part_flags, memory_size=3),
    "released plain": partial(Released, "plain"),
    "released memory": partial(Released, "memory"),
    "released selfplay": partial(Released, "selfplay", partial(flags, size=9)),
    "released masked": partial(Released, "masked", partial(flags, size=6)),
}


def check(function, inputs, expected):
    """Shapes and dtypes must be equal too."""
    torch.testing.assert_close(leaves(function(*inputs)), leaves(expected), rtol=0, atol=1e-5)


def refusal(message):
    return pytest.raises(InputError, match=f"^{re.escape(message)}$")


def follower(sees, does, **changes):
    """Its only output is the observation's only feature."""
    policy = small_policy(sees, does, hidden_sizes=(), **changes)
    set_layer(policy.actor[0], [[1.0]])
    return Agent(policy, settings())


@pytest.mark.parametrize("name", CASES)
def test_the_module_gives_the_agents_actions_for_a_batch_and_for_one_observation(name):
    case = CASES[name]()
    for batch in 11, 1, None:
        check(case.module, *case.draw(batch))


@pytest.mark.parametrize("name", ["everything", "mask of bits", "images"])
def test_a_batch_may_have_several_dimensions(name):
    case = CASES[name]()
    check(case.module, *map_leaves(lambda rows: rows.unflatten(0, (2, 5)), case.draw(10)))


def test_an_episode_from_the_initial_state_is_played_as_the_agent_plays_it():
    case = Case(memory_size=3)
    state = case.module.initial_state()
    for _ in range(5):
        observation = case.see()
        action, state = case.module(observation, hidden_state=state)
        assert action.tolist() == pytest.approx(case.agent.act(observation).tolist(), abs=1e-5)


def test_the_initial_state_of_a_batch_is_a_new_agents_memory_in_each_row_bit_for_bit():
    case = Case(memory_size=3)
    assert [row.tobytes() for row in case.module.initial_state(2).numpy()] == [
        case.agent.memory.tobytes()
    ] * 2


def test_the_outputs_keep_no_graph_of_gradients_alive():
    case = Case(memory_size=3)
    assert not any(output.requires_grad for output in case.module(*case.draw(2)[0]))


def test_dropout_stays_off_in_a_module_that_is_set_to_train():
    case = CASES["images"]()
    inputs, expected = case.draw(3)
    check(case.module.train(), inputs, expected)


def test_a_list_of_numbers_near_1e9_is_not_rounded():
    case = Case(FAR)
    observation = [1e9 + 1, 1e9 + 6.5, 1e9 + 3]
    assert case.module(observation).tolist() == pytest.approx(case.agent.act(observation).tolist(), abs=1e-5)


def test_flat_observations_are_laid_out_as_by_gymnasium():
    case = Case(NESTED)
    observation = case.see()
    assert Flatten(NESTED)(observation).tolist() == spaces.flatten(NESTED, observation).tolist()


def test_a_feature_that_never_varied_is_divided_by_a_ten_thousandth_and_clipped_at_ten():
    agent = follower(spaces.Box(-9, 9, (1,)), spaces.Box(-np.inf, np.inf))
    agent.policy.moments.update(torch.zeros(2, 1))
    assert agent.as_module()([[3e-4], [1], [-1]]).ravel().tolist() == pytest.approx([3, 10, -10])


def test_a_released_run_rounds_observations_to_float32_as_its_statistics_did():
    agent = follower(spaces.Box(0, 2e9, (1,), float), spaces.Box(-np.inf, np.inf))
    agent.policy.moments = RoundingMoments(1)
    agent.policy.moments.mean += 1e9
    assert agent.as_module()([1e9 + 3]).tolist() == agent.act([1e9 + 3]).tolist() == [0]


@pytest.mark.parametrize(
    "space",
    [spaces.Box(-0.1, 0.1, dtype=float), spaces.Box(-(2**24) - 3, 2**24 + 3, dtype=np.int32)],
    ids=["float64", "int32"],
)
def test_an_action_stops_at_a_bound_that_float32_cannot_hold(space):
    module = follower(spaces.Box(-9, 9, (1,)), space).as_module()
    assert module([[-5], [5]]).tolist() == [space.low.tolist(), space.high.tolist()]


def test_an_action_must_be_allowed_by_both_the_observations_mask_and_the_other():
    module = Case(does=FOUR, key="action_mask").module
    observation = {"board": torch.zeros(2, 3), "action_mask": [[1, 1, 0, 0], [0, 1, 1, 1]]}
    assert module(observation, [[0, 1, 1, 1], [1, 0, 0, 1]]).tolist() == [-1, 1]


@pytest.mark.parametrize("in_training", [{True}, {True, False}])
def test_an_agent_that_was_trained_with_masks_is_refused_without_one(in_training):
    case = Case(does=FOUR)
    case.agent.policy.masking.in_training = in_training
    with refusal("this agent was trained with masks; call module(observation, mask)"):
        case.module(case.see())


@pytest.mark.parametrize("kept", [1, 2], ids=["mask", "hidden state"])
def test_a_recurrent_agent_that_was_trained_with_masks_is_refused_with_one_extra_input(kept):
    case = CASES["lstm and mask"]()  # whose mask and state have the same shape
    inputs, _ = case.draw(3)
    with refusal("this agent was trained with masks; call module(observation, mask, hidden_state)"):
        case.module(inputs[0], inputs[kept])


@pytest.mark.parametrize("state", [None, torch.zeros(4), torch.zeros(5, 2), torch.ones(5, 4, dtype=bool)])
def test_a_recurrent_agent_is_refused_without_a_hidden_state_for_each_observation(state):
    with refusal(
        "this agent has an LSTM; give a float32 tensor of shape [5, 4] as the hidden_state, "
        "starting from initial_state"
    ):
        Case(does=FOUR, memory_size=2).module(torch.zeros(5, 3), state)


def test_an_agent_without_an_lstm_refuses_a_hidden_state():
    with refusal("this agent has no LSTM; give the module no hidden_state"):
        Case().module(torch.zeros(3), hidden_state=torch.zeros(4))


@pytest.mark.parametrize(
    ("does", "mask", "needed"),
    [(PARTS, torch.ones(3), 9), (BITS, torch.ones(2, 3, dtype=bool), 6), (BITS, torch.ones(2, 7), 6)],
)
def test_a_mask_of_the_wrong_size_is_refused(does, mask, needed):
    with refusal(f"the mask has {mask.shape[-1]} flags for each observation; give {needed}"):
        Case(does=does).module(torch.zeros(*mask.shape[:-1], 3), mask)


def test_one_mask_is_not_shared_out_among_a_batch():
    with refusal("a mask of shape [6] does not fit a batch of shape [2]; give one for each observation"):
        Case(does=BITS).module(torch.zeros(2, 3), torch.ones(6))


def test_box_actions_refuse_a_mask():
    with refusal("Box actions cannot obey a mask; give the module none"):
        Case().module(torch.zeros(3), torch.ones(2))


@pytest.mark.parametrize("shape", [[], [6], [3, 2]])
def test_an_observation_of_the_wrong_shape_is_refused(shape):
    with refusal(f"an observation of shape {shape} does not fit {BOX}"):
        Case().module(torch.zeros(shape))


def test_a_key_that_the_space_lacks_is_ignored_as_by_the_agent():
    case = Case(NESTED)
    (observation,), expected = case.draw(2)
    check(case.module, [observation | {"note": "anything"}], expected)


def test_a_tuple_with_a_part_too_many_is_refused():
    with refusal(f"an observation of 3 parts does not fit Tuple({FOUR}, {FOUR})"):
        Case(spaces.Tuple([FOUR, FOUR])).module((0, 0, 0))


def test_text_is_refused():
    space = spaces.Text(3, charset="ab")
    with refusal(f"a tensor cannot hold observations from {space}; use agent.act"):
        Agent(small_policy(space), settings()).as_module()


def any_batch(inputs):
    batch = torch.export.Dim("batch")
    return map_leaves(lambda _: {0: batch}, inputs)


def by_export(module, inputs, path, is_dynamic, strict=False):
    shapes = any_batch(inputs) if is_dynamic else None
    program = torch.export.export(module, inputs, dynamic_shapes=shapes, strict=strict)
    torch.export.save(program, path.with_suffix(".pt2"))
    return torch.export.load(path.with_suffix(".pt2")).module()


def by_onnx(module, inputs, path, is_dynamic, dynamo=True):
    pytest.importorskip("onnxscript")
    runtime = pytest.importorskip("onnxruntime")
    names = [f"input_{number}" for number in range(len(leaves(inputs)))]
    shapes = (
        {"dynamic_shapes": any_batch(inputs)} if dynamo else {"dynamic_axes": {name: [0] for name in names}}
    )
    example = (*inputs, {})  # the exporter takes a dict that comes last for keyword arguments
    torch.onnx.export(module, example, path, input_names=names, dynamo=dynamo, **shapes if is_dynamic else {})
    session = runtime.InferenceSession(path)

    def run(*given):
        arrays = {name: tensor.numpy() for name, tensor in zip(names, leaves(given))}
        return tuple(map(torch.tensor, session.run(None, arrays)))

    return run


def by_trace(module, inputs, path, is_dynamic):
    torch.jit.save(torch.jit.trace(module, inputs), path)
    return torch.jit.load(path)


WAYS = {
    "export": by_export,
    "strict": partial(by_export, strict=True),
    "onnx": by_onnx,
    "older onnx": partial(by_onnx, dynamo=False),
    "trace": by_trace,
}


def check_export(way, case, path, is_dynamic):
    """On other inputs than the example, which a graph could have kept as constants."""
    graph = WAYS[way](case.module, case.draw(2 if is_dynamic else None)[0], path, is_dynamic)
    for batch in [7, 1] if is_dynamic else [None] * 5:
        check(graph, *case.draw(batch))


@pytest.mark.parametrize("way", ["export", "onnx"])
def test_an_exported_graph_acts_as_the_agent_on_a_batch_of_any_size(tmp_path, way):
    check_export(way, CASES["everything"](), tmp_path / "agent", is_dynamic=True)


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", CASES)
def test_every_kind_of_agent_is_exported_in_every_way(tmp_path, name, way):
    if way == "trace" and name in ("dict", "everything"):
        pytest.skip("torch.jit.trace takes no dict that holds both a tensor and a tuple")
    check_export(way, CASES[name](), tmp_path / "agent", is_dynamic=True)


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "name", ["scalars", "images", "discrete observations", "mask of bits", "lstm and mask"]
)
def test_a_graph_may_take_one_observation_with_no_batch(tmp_path, name, way):
    check_export(way, CASES[name](), tmp_path / "agent", is_dynamic=False)


@pytest.mark.parametrize(
    "way", [way if way == "trace" else pytest.param(way, marks=pytest.mark.slow) for way in WAYS]
)
def test_the_policy_itself_is_never_exported(tmp_path, way):
    with pytest.raises(Exception, match="a policy's graph would give features"):
        WAYS[way](
            Case().agent.policy, (torch.zeros(2, 3), torch.zeros(2, 0)), tmp_path / "policy", is_dynamic=False
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("bad", [[0, 0, 1, 1], [1, 1, -np.inf, 0]])
def test_a_mask_that_leaves_a_part_no_choice_is_refused_even_if_it_was_meant_to_be_added(bad):
    module = Agent(small_policy(None, spaces.MultiDiscrete([2, 2])), settings()).as_module()
    with refuses("the mask leaves no legal action; give 1 for each that is legal, and 0 for the rest"):
        module(torch.zeros(2, 2), torch.tensor([[1.0, 0, 0, 1], bad]))
