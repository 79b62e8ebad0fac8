"""Expert iteration (Anthony et al. 2017): a network learns tic-tac-toe from a search that it guides.

python examples/expert_iteration.py [--seed 0] [--rival RUN] [--out runs/expert-iteration]

The search knows only the rules. The network then plays alone, with no search: 1,000 games against the random
agent, and a tournament. To enter self-play PPO in that, give the folder of this run as the rival:

refppo train --config benchmarks/self_play.yaml --seed 0 --out runs/noughts
"""

import argparse
import math
import random
from collections import Counter
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

import refppo
from refppo.arena.agents import RandomAgent
from refppo.arena.benchmark import benchmark
from refppo.arena.games import make_game
from refppo.arena.self_play import Pool, SelfPlay
from refppo.arena.tournament import win_rates

GAME = "classic/tictactoe_v3"
EMPTY = (0,) * 9  # a board has 1 for the marks of the player to move, and -1 for the other's
LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


@cache
def is_lost(board):
    return any(all(board[square] == -1 for square in line) for line in LINES)


@cache
def moves(board):
    """Each legal move, and the board that it leaves to the other player. A finished game has none."""
    free = [] if is_lost(board) else [square for square in range(9) if not board[square]]
    return {move: tuple(-1 if at == move else -mark for at, mark in enumerate(board)) for move in free}


@cache
def observe(board):
    """The board as PettingZoo shows it."""
    marks = np.reshape(board, (3, 3, 1))
    return {"observation": np.int8(marks == [1, -1]), "action_mask": np.int8(marks.ravel() == 0)}


@torch.no_grad()
def priors(policy, board):
    legal = list(moves(board))
    return dict(zip(legal, policy.log_probs([observe(board)] * len(legal), legal).exp().tolist()))


def simulate(board, tree, prior, generator):
    """Play one game on, by PUCT in the tree and at random beyond it. The result is for the player to move."""
    if not moves(board):
        return -1 if is_lost(board) else 0
    if board not in tree:
        tree[board] = Counter(), Counter()
        return rollout(board, generator)
    visits, totals = tree[board]
    bonus = 2 * math.sqrt(1 + visits.total())
    # A quarter of the prior is uniform, so that the search still tries a move that the network rules out.
    floor = 0.25 / len(moves(board))
    scores = {m: (totals[m] + bonus * (0.75 * p + floor)) / (1 + visits[m]) for m, p in prior(board).items()}
    move = max(scores, key=scores.get)
    result = -simulate(moves(board)[move], tree, prior, generator)
    visits[move] += 1
    totals[move] += result
    return result


def rollout(board, generator):
    if not moves(board):
        return -1 if is_lost(board) else 0
    return -rollout(generator.choice([*moves(board).values()]), generator)


def search(board, prior, generator, simulations=150):
    """The expert: Monte Carlo tree search. Each move's share of the visits is the network's target."""
    tree = {}
    for _ in range(simulations):
        simulate(board, tree, prior, generator)
    visits, _ = tree[board]
    return {move: count / visits.total() for move, count in visits.items()}


def self_play(prior, generator):
    """The positions of one game. Half the moves are random, so that careless play is covered too."""
    board = EMPTY
    while moves(board):
        yield board
        weights = prior(board).values() if generator.random() < 0.5 else None
        [board] = generator.choices([*moves(board).values()], weights)


def imitate(policy, optimizer, targets, played, generator, steps=150):
    """The apprentice: minimise the cross-entropy from the search's shares of visits."""
    for _ in range(steps):
        # Some are drawn as often as they were played, or the few openings would be lost among the endings.
        boards = generator.choices([*targets], k=96) + generator.choices(played, k=32)
        rows = [(observe(board), move, share) for board in boards for move, share in targets[board].items()]
        observations, actions, shares = zip(*rows)
        loss = -(torch.tensor(shares) * policy.log_probs(observations, actions)).sum() / len(boards)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def train(seed, iterations=8, games=300):
    # The trainer only supplies a network that refppo can save. It takes no PPO step.
    config = refppo.Config(
        hidden_sizes=(128, 128), activation="relu", normalize_observations=False, seed=seed
    )
    trainer = refppo.Trainer(lambda: SelfPlay(make_game(GAME), Pool(size=1)), config)
    optimizer = torch.optim.Adam(trainer.policy.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, iterations)  # so that the last fit settles
    generator, targets = random.Random(seed), {}
    for _ in range(iterations):
        prior = cache(partial(priors, trainer.policy))  # anew, since the network has changed
        played = [board for _ in range(games) for board in self_play(prior, generator)]
        # Earlier positions stay, as in DAgger, and one that is met again gets the better search's target.
        targets |= {board: search(board, prior, generator) for board in dict.fromkeys(played)}
        imitate(trainer.policy, optimizer, targets, played, generator)
        schedule.step()
    trainer.close()
    return trainer


def main(seed=0, rival=None, out=Path("runs/expert-iteration")):
    """The network's score against the random agent, and the tournament's matrix."""
    # The rival is loaded first, so that a wrong folder costs no training.
    others = ({"rival": refppo.load(rival)} if rival else {}) | {"random": RandomAgent()}
    refppo.save(train(seed), out)
    agents = {"network": refppo.load(out)} | others
    [[score, _]] = benchmark([GAME], [agents["network"], agents["random"]], episodes=1000, seed=seed)
    print(f"against random: {score.wins} wins, {score.draws} draws, {score.losses} losses")
    # Both networks take their deterministic actions, so their match repeats one game for each seat.
    matrix = win_rates(GAME, [*agents.values()], episodes=200, seed=seed)
    print(" " * 8, *(f"{name:>8}" for name in agents))
    for name, row in zip(agents, matrix):
        print(f"{name:8}", *(f"{rate:8.3f}" for rate in row))
    return score, matrix


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rival", type=Path, metavar="RUN")
    parser.add_argument("--out", type=Path, default=Path("runs/expert-iteration"))
    main(**vars(parser.parse_args()))
