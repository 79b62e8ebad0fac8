"""`RecurrentPPO`"""

from sb3_contrib import RecurrentPPO

RecurrentPPO("MlpLstmPolicy", "CartPole-v1", batch_size=64).learn(100_000)
