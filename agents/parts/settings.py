"""Hyperparameters that mean the same in several algorithms, each of which gives its defaults."""

from typing import Annotated, Literal

from ...envs import Setting

RolloutLength = Annotated[int, Setting("Steps of each environment per update.", 1)]
Gamma = Annotated[float, Setting("Discount.", 0, at_most=1)]
Lambda = Annotated[float, Setting("Trade of bias (0) for variance (1) in returns.", 0, at_most=1)]
EntropyBonus = Annotated[float, Setting("Weight of entropy in the objective.", 0)]
NormalizeObservations = Annotated[bool, Setting("By each element's running moments.")]
ScaleRewards = Annotated[bool, Setting("By the running size of the return.")]
CarryReturns = Annotated[
    bool,
    Setting(
        "Carry the return that scales rewards from one rollout to the next.", in_older_runs=False
    ),
]
ChunkSize = Annotated[int, Setting("Rows computed at once; 0 suits the device.", 0)]

# Of agents that descend one loss.
ValueWeight = Annotated[float, Setting("Weight of half the critic's squared error.", 0)]
SharedTorso = Annotated[bool, Setting("Policy and critic are two heads on one torso.")]
Optimizer = Annotated[Literal["adam", "rmsprop"], Setting("The optimiser.")]
LearningRate = Annotated[float, Setting("The optimiser's step size at the start.", above=0)]
RateDecay = Annotated[float, Setting("Share of the learning rate gone by the end.", 0, at_most=1)]
Epsilon = Annotated[float, Setting("Added to the optimiser's root mean square.", above=0)]
EpsilonInRoot = Annotated[bool, Setting("rmsprop: as in A3C, with no bias correction.")]
MaxGradientNorm = Annotated[float, Setting("Longer gradients are scaled down; 0 never does.", 0)]
MeasureNoise = Annotated[bool, Setting("Log the gradient noise scale, at some cost in speed.")]

# Of the Q-learners.
Huber = Annotated[float, Setting("Errors beyond this cost linearly; 0 for none.", 0)]
ExploreMix = Annotated[bool, Setting("Each episode takes 1, 0.1 or 5 times explore_final.")]
