import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from refppo import InputError
from refppo.runs.studies.plan import draw, read_study
from tests.helpers import refuses
from tests.runs.studies.helpers import STEADY, TILL, Till

TINY = {"num_envs": 1, "hidden_sizes": []}
DRIFT = "tests.environments:Drift"


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path="s.json", **sections):
    Path(path).write_text(json.dumps({"environments": TILL, "seeds": 1, "settings": TINY} | sections))
    return read_study(Path(path))


def trials(variant, **sections):
    return read(variants={"v": variant}, **sections)[TILL]["v"]


def guests(variant=None, **sections):
    return trials({"learner": STEADY} | (variant or {}), settings=None, **sections)


def test_one_line_is_a_study_of_ppo_on_five_seeds():
    Path("s.yaml").write_text(f"environments: {TILL}")
    [(environment, variants)] = read_study(Path("s.yaml")).items()
    assert (environment, list(variants)) == (TILL, ["ppo"])
    assert [(settings.env, settings.seed, *rest) for settings, *rest in variants["ppo"]] == [
        (TILL, seed, None, {}, {}) for seed in range(5)
    ]


def test_each_variant_meets_each_environment_with_each_seed_in_the_files_order():
    study = read(environments={"z": {"env": TILL}, "CartPole-v1": None}, variants=["b", "a"], seeds=[7, 0])
    assert [
        (environment, variant, trial.settings.env, trial.settings.seed)
        for environment, variants in study.items()
        for variant, group in variants.items()
        for trial in group
    ] == [
        (environment, variant, env, seed)
        for environment, env in [("z", TILL), ("CartPole-v1", "CartPole-v1")]
        for variant in "ba"
        for seed in (7, 0)
    ]


def test_a_variant_overrides_an_environment_which_overrides_the_shared_settings():
    shared = TINY | {"epochs": 2, "total_steps": 2, "window": 2}
    [(settings, *_)] = trials(
        {"epochs": 4}, settings=shared, environments={TILL: {"epochs": 3, "total_steps": 3}}
    )
    assert (settings.window, settings.total_steps, settings.epochs) == (2, 3, 4)


def test_mappings_are_merged_key_by_key_and_anything_else_is_replaced():
    shared = {"learner": STEADY, "extra": {"a": 1, "b": 1}, "step_size": {"a": 1}, "failing_seed": 1}
    [trial] = trials({"extra": {"b": 2}, "step_size": 2, "failing_seed": {"b": 2}}, settings=shared)
    assert trial.keywords == {"extra": {"a": 1, "b": 2}, "step_size": 2, "failing_seed": {"b": 2}}


def test_a_config_file_is_found_beside_the_study_and_yields_to_the_lines_beside_its_name():
    Path("sub").mkdir()
    Path("sub/c.yaml").write_text("epochs: 2\ngamma: 0.5\nkeep_checkpoints: 3")  # 3 is the default
    [(settings, *_)] = trials({"config": "c.yaml", "epochs": 3}, path="sub/s.json")
    assert (settings.gamma, settings.epochs) == (0.5, 3)


def test_a_learner_gets_all_settings_but_those_that_the_study_applies():
    common = {"env_kwargs": {"rate": 2}, "eval_env": TILL, "eval_env_kwargs": {"rate": 3}, "eval_episodes": 2}
    common |= {"eval_max_steps": 3, "total_steps": 4, "max_seconds": 5, "target_return": 6, "window": 7}
    [(settings, *rest)] = guests(common | {"extra": 8}, seeds=[9])
    assert rest == [STEADY, {"extra": 8}, {}]
    assert settings.model_dump(exclude_defaults=True) == common | {"env": TILL, "seed": 9}


def test_each_seed_draws_its_own_values_around_the_given_or_default_base():
    group = trials({"vary": ["clip_range", "learning_rate"], "clip_range": 1}, seeds=2)
    for seed, trial in enumerate(group):
        drawn = {
            "clip_range": draw("clip_range", 1.0, seed),
            "learning_rate": draw("learning_rate", 1e-3, seed),
        }
        assert trial.drawn == drawn == trial.settings.model_dump(include=set(drawn))


def test_a_learners_settings_can_be_varied_too():
    [trial] = guests({"vary": ["extra", "step_size"], "extra": 900}, seeds=[4])
    drawn = {"extra": draw("extra", 900, 4), "step_size": draw("step_size", 0.5, 4)}
    assert trial.keywords == trial.drawn == drawn


def test_draws_are_log_uniform_from_a_third_to_three_times():
    values = [draw("a", 0.6, seed) for seed in range(400)]
    assert 0.2 <= min(values) < 0.21
    assert 1.75 < max(values) <= 1.8
    assert stats.kstest(values, stats.loguniform(0.2, 1.8).cdf).pvalue > 0.05


def test_a_draw_repeats_and_is_independent_of_another_settings():
    first, again, other = ([draw(name, 1.0, seed) for seed in range(100)] for name in "aab")
    assert first == again
    assert abs(np.corrcoef(first, other)[0, 1]) < 0.3


@pytest.mark.parametrize(
    ("name", "base", "expected"),
    [
        ("a", 2.0, lambda factor: 2 * factor),
        ("a", 900, lambda factor: round(900 * factor)),
        ("gamma", 0.9, lambda factor: 1 - factor / 10),
    ],
)
def test_a_draw_is_fixed_by_its_seed_and_name_so_that_stored_runs_stay_usable(name, base, expected):
    factor = 3 ** np.random.default_rng([5, *map(ord, name)]).uniform(-1, 1)
    assert draw(name, base, 5) == pytest.approx(expected(factor))


def test_a_count_stays_whole_and_at_least_one():
    assert {draw("a", 1, seed) for seed in range(60)} == {1, 2, 3}


@pytest.mark.parametrize("name", ["gamma", "gae_lambda"])
def test_a_discount_varies_in_its_distance_from_one_and_stops_at_zero(name):
    distances = [1 - draw(name, 0.97, seed) for seed in range(100)]
    assert 0.01 <= min(distances) < 0.011
    assert 0.08 < max(distances) <= 0.09
    assert min(draw(name, 0.1, seed) for seed in range(20)) == 0


@pytest.mark.parametrize(("name", "base"), [("gamma", 1.0), ("gae_lambda", 1), ("gamma", 1.5)])
def test_a_discount_with_no_distance_below_one_cannot_be_varied(name, base):
    with refuses(f"cannot vary {name} around {base}; its distance from 1 varies, so set it below 1"):
        draw(name, base, seed=0)


@pytest.mark.parametrize("name", ["entropy_coef", "target_kl", "scale_rewards", "total_steps", "nonsense"])
def test_what_is_no_positive_number_of_the_learners_cannot_be_varied(name):
    with refuses(
        f"v on {TILL}: cannot vary {name}; it must be a setting of the learner, and a number above 0"
    ):
        trials({"vary": name})


def test_vary_takes_names():
    with refuses(f"v on {TILL}: vary is 3; give a list of settings"):
        guests({"vary": 3})


def test_an_unknown_section_is_refused():
    with refuses("s.json has the section 'seed'; a study has only environments, variants, seeds, settings"):
        read(seed=1)


@pytest.mark.parametrize("seeds", [0, -1, 101, 10**30, [], [0] * 101, "ab", True, 2.5, None], ids=str)
def test_seeds_is_a_count_or_a_list_of_limited_size(seeds):
    with refuses(f"seeds is {seeds!r}; give a count from 1 to 100, or a list of that many"):
        read(seeds=seeds)


@pytest.mark.parametrize("seeds", [[1, 1], [0, -1], [0, "a"], [True], [0.5]], ids=str)
def test_listed_seeds_are_distinct_whole_numbers(seeds):
    with refuses(f"seeds is {seeds!r}; give whole numbers from 0 up, each once"):
        read(seeds=seeds)


def test_the_limits_themselves_are_allowed():
    assert len(guests(seeds=100)) == 100
    assert len(read(variants=list("abcdefghijklmnopqrst"), settings={"learner": STEADY})[TILL]) == 20


@pytest.mark.parametrize("section", ["environments", "variants"])
@pytest.mark.parametrize(
    "given",
    [None, [], ["a", 1], [{"a": 1}], {"a\nb": {}}, "\0", "\ud800", "\u2028", "\u2029", list("a" * 21)],
    ids=repr,
)
def test_names_are_few_and_each_one_line(section, given):
    with refuses(f"{section} is {given!r}; give 1 to 20 names of one line each, in a list or a mapping"):
        read(**{section: given})


def test_a_name_may_be_any_ordinary_text():
    names = ["基\u3000线", "one\u00a0epoch", "\u0645\u200c\u062e", "👩\u200d🔬", "~ Xx"]
    assert list(read(variants=names, settings={"learner": STEADY})[TILL]) == names


@pytest.mark.parametrize(("sections", "name"), [({"settings": 3}, "settings"), ({"variants": {"v": 3}}, "v")])
def test_settings_come_as_a_mapping(sections, name):
    with refuses(f"{name} is 3; write `setting: value` lines under it"):
        read(**sections)


@pytest.mark.parametrize("section", ["settings", "environments", "variants"])
def test_each_section_may_name_a_config_file(section):
    Path("c.yaml").write_text(f"learner: {STEADY}\nextra: 2")
    layer = {"config": "c.yaml"}
    [[trial]] = read(**{"settings": {}, section: layer if section == "settings" else {TILL: layer}})[
        TILL
    ].values()
    assert trial.keywords == {"extra": 2}


@pytest.mark.parametrize(
    "sections", [{"settings": {"env": TILL}}, {"variants": {"a": {}, "b": {"env": TILL}}}]
)
def test_nothing_can_swap_the_environment_under_its_name(sections):
    with refuses("env is set outside environments; move it there"):
        read(**sections)


@pytest.mark.parametrize(
    "name", ["seed", "init", "patience", "checkpoint_every", "keep_checkpoints", "tensorboard", "eval_every"]
)
def test_a_setting_that_a_study_would_ignore_is_refused(name):
    with refuses(f"v on {TILL}: {name} has no place in a study; remove it"):
        trials({name: 1})


@pytest.mark.parametrize(
    ("variant", "problem"),
    [
        ({"lr": 1}, "there is no setting 'lr'; `refppo train --help` lists them"),
        ({"encoder": "json:nothing"}, "cannot import 'json:nothing'"),
        ({"learner": "json:nothing"}, "cannot import 'json:nothing'"),
        ({"learner": STEADY, "env_kwargs": {"a": 1}, "eval_env_kwargs": {}}, "cannot make the environment"),
        ({"learner": STEADY, "eval_env_kwargs": {"a": 1}}, "cannot make the environment"),
        ({"learner": STEADY, "eval_env": "CartPole-v1"}, "the environment has the observation space"),
    ],
)
def test_what_would_fail_in_every_run_is_refused_at_once(variant, problem):
    with pytest.raises(InputError, match=f"^v on {TILL}: {problem}"):
        trials(variant, settings={})


def test_each_environment_is_checked_with_its_own_arguments():
    settings = {"learner": STEADY, "env_kwargs": {"continuous": True}}
    assert list(read(environments=DRIFT, settings=settings)) == [DRIFT]
    with pytest.raises(InputError, match=r"has the action space Discrete\(3\), but the policy needs Box"):
        read(environments=DRIFT, settings=settings | {"eval_env_kwargs": {"continuous": False}})


@pytest.mark.parametrize("game", ["classic/tictactoe_v3", "tests.arena.helpers", "tests.arena.helpers:Bids"])
@pytest.mark.parametrize("setting", ["env", "eval_env"])
def test_a_game_is_refused_as_one(game, setting):
    with refuses(
        f"ppo on e: {game} is a game, and a study takes only one-agent tasks; "
        "use refppo train, then refppo tournament"
    ):
        read(environments={"e": {"env": TILL, setting: game}})


def test_a_setting_that_the_learner_does_not_take_is_refused():
    with refuses(
        f"v on {TILL}: cannot call {STEADY}(make_environment, total_steps, seed, **{{'a': 1}}): "
        "got an unexpected keyword argument 'a'"
    ):
        guests({"a": 1})


def test_a_learners_setting_must_be_storable():
    Path("s.toml").write_text(
        f"environments = '{TILL}'\nsettings = {{learner = '{STEADY}', extra = 2020-01-01}}"
    )
    with pytest.raises(InputError, match="date is not JSON serializable"):
        read_study(Path("s.toml"))


def test_the_environments_made_for_checking_are_closed(monkeypatch):
    made = []
    monkeypatch.setitem(globals(), "plugged", lambda: made.append(Till()) or made[-1])
    read(environments=f"{__name__}:plugged")
    assert {environment.closed for environment in made} == {True}
