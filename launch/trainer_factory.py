"""Choosing the trainer that suits an environment."""

from ..agents import Agent
from ..envs import DeviceEnv, Env, EnvConfig, InputError, make_env
from .envpool_trainer import EnvpoolTrainer
from .trainer import Trainer


def make_trainer(
    agent: Agent, env: Env | str, *, num_envs: int = 16, steps: int = 1_000_000, lag: int = 0
) -> Trainer:
    """The training loop of an agent, for `jit`, in an environment of JAX's or of envpool's.

    envpool's simulator cannot be copied or go back. So there a trainer has one run at a time, whose
    `advance` takes only the latest state, and nothing can be mapped over.

    Args:
        agent: From an algorithm's `make`. Its `rollout_length` sets the size of a batch.
        env: From `make_env`, or the name of an environment.
        num_envs: The environments of one run, over all of its shards.
        steps: The length of the run, over which the agent's settings are annealed.
        lag: The number of updates by which the policy that acts is behind the learner.

    >>> import jax
    >>> from shoal.agents import a2c
    >>> env = make_env(EnvConfig("CartPole-v1"))
    >>> trainer = make_trainer(a2c.make(env.observation_space, env.action_space), env)
    >>> run, metrics = jax.jit(trainer.advance, static_argnums=1)(trainer.init(0), 3)
    >>> metrics["update"].tolist()
    [1, 2, 3]
    """
    built = make_env(EnvConfig(env)) if isinstance(env, str) else env
    if not (isinstance(built, DeviceEnv) or built.traceable):
        raise InputError(
            f"a compiled program cannot call {built.name}, so it can have no trainer. "
            "Use make_collector, and call the agent's update on what that gives."
        )
    if min(num_envs, steps) < 1 or lag < 0:
        raise InputError("num_envs and steps must be at least 1, and lag at least 0.")
    if isinstance(built, DeviceEnv):
        return Trainer(agent, built, num_envs, int(steps), lag)
    return EnvpoolTrainer(agent, built, num_envs, int(steps), lag)
