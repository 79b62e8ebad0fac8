"""A reward signal of one's own, in a loop of one's own: balance the pole, and keep the cart near the middle.

python examples/own_signal.py
"""

from statistics import fmean

import refppo


class NearTheMiddle(refppo.Signal):
    name = "middle"
    gamma = 0.9
    strength = 0.5

    def rewards(self, steps):
        return 1 - steps.next_observations[:, 0].abs()


def main(**settings):
    trainer = refppo.Trainer("CartPole-v1", refppo.Config(seed=0, **settings), signals=[NearTheMiddle()])
    while trainer.steps < trainer.config.total_steps:
        if episodes := trainer.step().episodes:
            balance = fmean(episode.total_reward for episode in episodes)
            middle = fmean(episode.signals["middle"] for episode in episodes)
            print(f"step {trainer.steps}: return {balance:.0f}, middle {middle:.0f}")


if __name__ == "__main__":
    main()
