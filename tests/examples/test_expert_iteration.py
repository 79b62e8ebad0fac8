"""The expert iteration recipe: its search plays PettingZoo's game, and its network learns to play alone."""

import random
from pathlib import Path

import numpy as np
import pytest

from examples import expert_iteration
from examples.expert_iteration import EMPTY, GAME, is_lost, moves, observe, search
from refppo.arena.games import make_game
from refppo.runs.config_files import read_config
from refppo.runs.training import open_run

SELF_PLAY = Path(expert_iteration.__file__).parents[1] / "benchmarks" / "self_play.yaml"


def test_the_rules_and_observations_are_pettingzoos():
    game, generator, endings = make_game(GAME), random.Random(0), set()
    for _ in range(50):
        game.reset()
        board = EMPTY
        while moves(board):
            observation, _, terminated, *_ = game.last()
            assert not terminated
            np.testing.assert_equal(observe(board), observation)
            move = generator.choice([*moves(board)])
            game.step(move)
            board = moves(board)[move]
        _, reward, terminated, *_ = game.last()
        assert terminated
        assert reward == (-1 if is_lost(board) else 0)
        endings.add(reward)
    assert endings == {-1, 0}


def test_the_search_blocks_a_line_before_the_network_has_learnt_anything():
    def prior(board):
        return dict.fromkeys(moves(board), 1 / len(moves(board)))

    shares = search((-1, -1, 0, 0, 1, 0, 0, 0, 0), prior, random.Random(0))
    assert max(shares, key=shares.get) == 2


@pytest.fixture(scope="module")
def rival(tmp_path_factory):
    folder = tmp_path_factory.mktemp("self-play")
    with open_run(folder, read_config(SELF_PLAY) | {"seed": 0}) as run:
        list(run)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_the_network_alone_rarely_loses_to_random_and_holds_self_play_ppo(tmp_path, rival, seed):
    score, matrix = expert_iteration.main(seed, rival, tmp_path)
    assert score.wins + score.draws + score.losses == 1000
    assert score.losses < 10
    _, against_rival, against_random = matrix[0]
    assert against_rival >= 0.5
    assert against_random >= 0.9
