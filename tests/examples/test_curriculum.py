import pytest
import torch

import refppo
from examples import curriculum
from examples.curriculum import DISTANCES, SIZE, WINDOW, Lessons


@pytest.fixture(autouse=True)
def first_lesson():
    Lessons.forget()


def test_a_lesson_is_passed_only_by_a_full_window_of_its_own_at_the_threshold():
    lessons = []
    for episode_return in [1] * 11 + [0] * 9 + [1] * 12 + [1] * WINDOW:
        Lessons.note(episode_return)
        lessons.append(Lessons.lesson)
    # The window holds 11 successes of 20 until the twelfth new one makes 0.6.
    assert lessons == [0] * 31 + [1] * WINDOW + [2]


def test_the_first_lesson_starts_two_cells_from_the_goal_and_the_last_at_the_true_start():
    env = curriculum.make_lessons()
    assert {divmod(env.reset(seed=seed)[0], SIZE) for seed in range(20)} == {(13, 15), (14, 14), (15, 13)}
    for _ in range(2 * WINDOW * len(DISTANCES)):
        Lessons.note(1)
    assert {env.reset(seed=seed)[0] for seed in range(20)} == {curriculum.make_lake().reset()[0]}


def test_a_resumed_run_is_in_its_lesson_and_ends_like_an_unbroken_one(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(curriculum, "THRESHOLD", 0.1)  # so that an untrained agent passes a lesson or two
    settings = {"env": "examples.curriculum:make_lessons", "seed": 0, "epochs": 1}
    settings |= {"total_steps": 1024, "num_envs": 2, "rollout_steps": 256}

    curriculum.train(tmp_path / "broken", settings, stop_at=512)
    lesson = Lessons.lesson
    assert lesson > 0
    curriculum.train(tmp_path / "broken", settings, resume=True)
    assert f"resumed in lesson {lesson}, is_exact True\n" in capsys.readouterr().out

    progress = Lessons.lesson, list(Lessons.returns)
    curriculum.train(tmp_path / "whole", settings)
    assert (Lessons.lesson, list(Lessons.returns)) == progress
    broken, whole = (refppo.load(tmp_path / name).as_module().state_dict() for name in ("broken", "whole"))
    torch.testing.assert_close(broken, whole, rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_the_lake_is_crossed_with_lessons_in_an_exactly_resumed_run(seed, capsys):
    assert curriculum.with_lessons(seed) == 1
    stopped, resumed, _ = capsys.readouterr().out.splitlines()
    assert resumed == f"resumed in lesson {stopped.split()[-1]}, is_exact True"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_the_same_steps_do_not_cross_it_without_lessons(seed):
    assert curriculum.without_lessons(seed) == 0
