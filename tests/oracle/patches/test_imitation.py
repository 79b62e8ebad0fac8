import operator
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from refppo.oracle.patches.imitation import Imitation, Immutable, immutable, scan, vmap

TABLE = np.array([[1.0, 2, 3], [4, 5, 6]])


@pytest.fixture
def imitated():
    with Imitation().in_force():
        yield


def listed(array):
    """Its numbers, if it was made by the imitation and not by JAX."""
    assert type(array) is Immutable
    return array.tolist()


def test_doubles_become_singles_and_other_types_stay():
    types = [np.float64, np.float16, np.int32, np.bool_]
    assert [immutable(np.ones(2, each)).dtype for each in types] == [np.float32, *types[1:]]
    assert immutable("mean") == "mean"


@pytest.mark.parametrize(
    ("update", "expected"),
    [
        (operator.iadd, [8, 10]),
        (operator.isub, [4, 6]),
        (operator.imul, [12, 16]),
        (operator.itruediv, [3, 4]),
    ],
)
def test_an_augmented_assignment_makes_a_new_array(update, expected):
    array = immutable(np.array([6.0, 8]))
    assert (listed(update(array, 2)), listed(array)) == (expected, [6, 8])


def test_at_sets_and_adds_in_a_copy():
    array = immutable(TABLE)
    assert listed(array.at[0, 1:].set(9)) == [[1, 9, 9], [4, 5, 6]]
    assert listed(array.at[:, 2].add(10)) == [[1, 2, 13], [4, 5, 16]]
    assert listed(array) == TABLE.tolist()


def test_at_adds_once_for_each_time_that_an_index_is_given():
    assert listed(immutable(TABLE[0]).at[np.array([2, 0, 2])].add(10)) == [11, 2, 23]


def discount(total, reward):
    return reward + total / 2, reward + total / 2


def test_a_scan_carries_its_state_down_the_first_axis():
    last, totals = scan(discount, 8, TABLE)
    assert (last.tolist(), listed(totals)) == ([6.5, 8, 9.5], [[5, 6, 7], [6.5, 8, 9.5]])


def test_a_reversed_scan_leaves_its_outputs_in_the_order_of_its_inputs(imitated):
    first, totals = jax.lax.scan(discount, 8, TABLE[0], reverse=True, unroll=16)
    assert (first, listed(totals)) == (3.75, [3.75, 5.5, 7])


def test_a_scan_takes_and_gives_trees():
    def step(count, row):
        return count + 1, {"sum": row["a"] + row["b"][0], "nothing": None}

    count, rows = scan(step, 0, {"a": TABLE[0], "b": (TABLE[1],)})
    assert (count, listed(rows["sum"]), rows["nothing"]) == (3, [5, 7, 9], None)


def test_a_scans_fourth_argument_is_its_length():
    assert listed(scan(discount, 8, TABLE[0], 3)[1]) == [5, 4.5, 5.25]
    assert listed(scan(lambda x, _: (2 * x, x), 1, None, 4)[1]) == [1, 2, 4, 8]


def test_inputs_of_unequal_lengths_are_refused():
    with pytest.raises(ValueError, match="too many values"):
        scan(discount, 0, TABLE, length=3)
    with pytest.raises(ValueError, match="too many values"):
        vmap(operator.add)(TABLE, TABLE.T)


def test_vmap_goes_over_the_rows_of_every_argument(imitated):
    result = jax.vmap(lambda row, scales: row.cumsum() * scales["a"])(TABLE, {"a": np.array([1, 10])})
    assert listed(result) == [[1, 3, 6], [40, 90, 150]]


@pytest.mark.parametrize("axes", [(1, None), [1, None]])
def test_vmap_takes_an_axis_for_each_argument_and_one_for_the_result(axes):
    mapped = vmap(lambda column, shift: column.cumsum() + shift, axes, 1)
    assert listed(mapped(TABLE, np.array([10, 20]))) == [[11, 12, 13], [25, 27, 29]]


def test_vmap_takes_one_axis_for_all_arguments():
    assert listed(vmap(np.dot, in_axes=1)(TABLE, TABLE)) == [17, 29, 45]


WEIGHTS = np.array([[[1.0, 3], [4, 12]]])


def test_logsumexp_adds_up_everything_unless_it_is_given_an_axis(imitated):
    total = jax.nn.logsumexp(np.log(WEIGHTS))
    assert (type(total), total) == (np.float64, pytest.approx(np.log(20)))
    assert_allclose(listed(jax.nn.logsumexp(np.log(WEIGHTS), 1)), np.log([[5, 15]]), rtol=1e-6)
    kept = jax.nn.logsumexp(np.log(WEIGHTS), axis=2, keepdims=True)
    assert_allclose(listed(kept), np.log([[[4], [16]]]), rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "shares"), [({}, [[[0.25, 0.75]] * 2]), ({"axis": 1}, [[[0.2, 0.2], [0.8, 0.8]]])]
)
def test_softmax_gives_shares_of_the_last_axis_or_of_another_even_for_huge_logits(imitated, options, shares):
    logits = np.log(WEIGHTS) + 1000
    assert_allclose(listed(jax.nn.softmax(logits, **options)), shares, rtol=1e-6)
    assert_allclose(listed(jax.nn.log_softmax(logits, **options)), np.log(shares), rtol=1e-6)


def test_select_chooses_and_stop_gradient_changes_no_number(imitated):
    assert listed(jax.lax.select(TABLE[0] > 1, TABLE[0], TABLE[1])) == [4, 2, 3]
    assert listed(jax.lax.stop_gradient(TABLE[0])) == [1, 2, 3]


def test_a_jitted_function_runs_on_numpy(imitated):
    assert listed(jax.jit(lambda x: jnp.cumsum(x, axis=1))(TABLE)) == [[1, 3, 6], [4, 9, 15]]


def test_types_and_constants_stay_jaxs_own():
    before = jnp.float32, jnp.pi, jnp.linalg
    with Imitation().in_force():
        assert (jnp.float32, jnp.pi, jnp.linalg) == before


def test_jax_is_itself_again_after_an_error():
    before = jnp.exp, jax.vmap, jax.lax.scan, jax.nn.softmax, jax.config.jax_disable_jit
    with pytest.raises(KeyError), Imitation().in_force():
        raise KeyError
    assert (jnp.exp, jax.vmap, jax.lax.scan, jax.nn.softmax, jax.config.jax_disable_jit) == before


def test_what_numpy_cannot_do_is_left_to_jax(monkeypatch):
    monkeypatch.setattr(jnp, "sort", lambda array, descending: sorted(array, reverse=descending))
    with Imitation().in_force():
        assert jnp.sort([2, 3, 1], descending=True) == [3, 2, 1]


def test_another_thread_gets_jax_itself(monkeypatch):
    monkeypatch.setattr(jnp, "negative", lambda array: "from JAX")
    with Imitation().in_force(), ThreadPoolExecutor() as pool:
        assert pool.submit(jnp.negative, TABLE[0]).result() == "from JAX"
        assert listed(jnp.negative(TABLE[0])) == [-1, -2, -3]


def assert_agrees_with_jax(function, *inputs):
    real = function(*map(jnp.asarray, inputs))
    with Imitation().in_force():
        ours = function(*map(immutable, inputs))
    assert jax.tree.structure(ours) == jax.tree.structure(real)
    for mine, theirs in zip(jax.tree.leaves(ours), jax.tree.leaves(real)):
        assert isinstance(mine, np.ndarray | np.generic)  # or JAX would be compared with itself
        assert (mine.shape, mine.dtype) == (theirs.shape, theirs.dtype)
        assert_allclose(mine, theirs, rtol=1e-4, atol=1e-4)


def shifted(x):
    y = x
    y += 1
    y *= 2
    return x, y


PROGRAMS = {
    "augmented": shifted,
    "set": lambda x: (x.at[-1].set(0), x.at[:, 1:].set(x[:, :-1]), x),
    "add": lambda x: (x.at[jnp.array([1, 1, 0])].add(0.5), x.at[:, 0].add(x[:, 1]), x),
    "scan": lambda x: jax.lax.scan(discount, x[0], x, 2),
    "scan-back": lambda x: jax.lax.scan(discount, x[0], x, None, True, 2),
    "scan-nothing": lambda x: jax.lax.scan(lambda y, _: (y * y, y), x, None, length=3),
    "vmap": lambda x: jax.vmap(lambda a, b: {"c": a * b}, (1, None), -1)(x, x[:, 0]),
    "logsumexp": lambda x: (jax.nn.logsumexp(x), jax.nn.logsumexp(x, 0, keepdims=True)),
    "softmax": lambda x: (jax.nn.softmax(x), jax.nn.log_softmax(x), jax.nn.softmax(x, 0)),
    "select": lambda x: jax.lax.select(x > 2, x, jax.lax.stop_gradient(-x)),
    "loss": jax.jit(lambda x: -jnp.mean(jnp.minimum(jnp.exp(x - 3), jnp.clip(x, 0.8, 1.2)))),
    "moments": lambda x: (jnp.std(x), jnp.var(x, axis=0, ddof=1), jnp.zeros(3) + x),
}


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_gives_the_numbers_shapes_and_types_that_it_gives_on_jax(program):
    assert_agrees_with_jax(PROGRAMS[program], TABLE)


@pytest.mark.slow
def test_weights_in_a_logsumexp_are_left_to_jax(imitated):
    assert float(jax.nn.logsumexp(np.zeros(2), 0, np.array([2.0, 3]))) == pytest.approx(np.log(5))


@pytest.mark.slow
@given(
    arrays(
        np.float32,
        st.tuples(st.just(3), st.integers(1, 5), st.integers(1, 3)),
        elements=st.floats(-8, 8, width=32),
    ),
    st.floats(0, 1),
    st.booleans(),
)
def test_advantages_and_their_softmax_are_those_of_jax(grids, decay, reverse):
    def step(later, row):
        delta, is_done = row
        advantage = delta + decay * jnp.where(is_done, jnp.zeros_like(later), later)
        return advantage, advantage

    def column(rewards, values, ends):
        deltas = rewards - values.at[-1].set(0)
        return jax.lax.scan(step, jnp.zeros(()), (deltas, ends > 1), reverse=reverse)[1]

    def function(*inputs):
        advantages = jax.vmap(column, in_axes=1, out_axes=1)(*inputs)
        return advantages, jax.nn.log_softmax(advantages, axis=0)

    assert_agrees_with_jax(function, *grids)
