"""An environment and a network of your own: `python custom_problem.py`.

From this folder, the command line takes them too:

    shoal train --agent=ppo --env=custom_problem:Room-v0 --env.kwargs.size=7 \\
        --network=custom_problem:Compass --network.kwargs.width=64
"""

from typing import Any

import flax.linen as nn
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from shoal.experiments import load, train

MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])


class Room(gymnasium.Env):
    """Walk to the goal in few steps. Moves into a wall are masked, so they are never tried."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, size: int = 5, render_mode: str | None = None) -> None:
        self.size, self.render_mode = size, render_mode
        cell = spaces.Box(0, size - 1, (2,))
        self.observation_space = spaces.Dict(me=cell, goal=cell, action_mask=spaces.MultiBinary(4))
        self.action_space = spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        cells = self.np_random.choice(self.size**2, 2, replace=False)
        self.me, self.goal = np.stack(np.divmod(cells, self.size), axis=1)
        return self.observe(), {}

    def step(self, action: int) -> Any:
        self.me = self.me + MOVES[action]
        arrived = bool((self.me == self.goal).all())
        return self.observe(), 1.0 if arrived else -0.05, arrived, False, {}

    def observe(self) -> dict[str, np.ndarray]:
        inside = ((self.me + MOVES >= 0) & (self.me + MOVES < self.size)).all(axis=1)
        me, goal = self.me.astype(np.float32), self.goal.astype(np.float32)
        return {"me": me, "goal": goal, "action_mask": inside.astype(np.int8)}

    def render(self) -> np.ndarray:
        picture = np.full((self.size, self.size, 3), 235, np.uint8)
        picture[*self.goal], picture[*self.me] = (40, 160, 70), (30, 90, 200)
        return picture


class Compass(nn.Module):
    """A torso: from normalised observations, with [row, ...] leaves, to [row, feature]."""

    width: int = 32

    @nn.compact
    def __call__(self, inputs: dict[str, jax.Array]) -> jax.Array:
        bearing = inputs["goal"] - inputs["me"]
        return nn.tanh(nn.Dense(self.width)(jnp.hstack([bearing, inputs["me"]])))


if "Room-v0" not in gymnasium.registry:  # As a script, this file is also imported by its name.
    gymnasium.register("Room-v0", Room, max_episode_steps=50)


def main(steps: int = 40_000) -> float:
    """Train, and return the score of an episode that is played by hand."""
    run = train(
        agent={"name": "ppo", "rollout_length": 32, "learning_rate": 3e-3},
        env={"name": "custom_problem:Room-v0", "kwargs": {"size": 6}},
        network=Compass(width=16),
        steps=steps,
    )
    policy, env = load(run.folder), gymnasium.make("Room-v0", size=6)
    (observation, _), carry, score, ended = env.reset(seed=0), None, 0.0, False
    while not ended:
        action, carry = policy(observation, carry)
        observation, reward, terminated, truncated, _ = env.step(int(action))
        score, ended = score + float(reward), terminated or truncated
    print(f"Training ended at {run.summary['final_return']:.2f}; this episode gave {score:.2f}.")
    return score


if __name__ == "__main__":
    main()
