"""`ClipPPOLoss` and `GAE` in a loop"""

import torch
from tensordict.nn import NormalParamExtractor, TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import GymEnv
from torchrl.modules import MLP, ProbabilisticActor, TanhNormal, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

env = GymEnv("Pendulum-v1")
network = torch.nn.Sequential(MLP(3, 2, num_cells=[64, 64]), NormalParamExtractor())
actor = ProbabilisticActor(
    TensorDictModule(network, ["observation"], ["loc", "scale"]),
    in_keys=["loc", "scale"],
    distribution_class=TanhNormal,
    return_log_prob=True,
)
critic = ValueOperator(MLP(3, 1, num_cells=[64, 64]), in_keys=["observation"])
estimator, losses = GAE(gamma=0.99, lmbda=0.95, value_network=critic), ClipPPOLoss(actor, critic)
optimizer = torch.optim.Adam(losses.parameters(), 3e-4)
for rollout in Collector(env, actor, frames_per_batch=256, total_frames=256_000):
    with torch.no_grad():
        estimator(rollout)
    for _ in range(4):
        for rows in torch.randperm(len(rollout)).split(64):
            parts = losses(rollout[rows])
            optimizer.zero_grad()
            (parts["loss_objective"] + parts["loss_critic"] + parts["loss_entropy"]).backward()
            optimizer.step()
