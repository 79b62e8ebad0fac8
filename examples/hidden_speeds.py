"""CartPole with both speeds hidden, so that only a recurrent policy can tell which way the pole is falling.

refppo train --config examples/hidden_speeds.yaml
"""

import gymnasium
from gymnasium.wrappers import TransformObservation

POSITIONS = [0, 2]  # of the cart and of the pole


def make(**options):
    environment = gymnasium.make("CartPole-v1", **options)
    highest = environment.observation_space.high[POSITIONS]
    space = gymnasium.spaces.Box(-highest, highest)
    return TransformObservation(environment, lambda observation: observation[POSITIONS], space)
