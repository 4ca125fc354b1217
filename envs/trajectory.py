"""A batch of experience, with one meaning for every back end."""

from typing import Any, NamedTuple


class Trajectory(NamedTuple):
    """`time` steps of `env` environments.

    Row t took `action[t]` at `observation[t]`, earned `reward[t]` and led to `observation[t + 1]`.
    That holds at the end of an episode too, so a time limit bootstraps from the true last
    observation and no frame is stored twice. The row after an episode's end only resets the
    environment: it is not `valid`, and nothing may learn from it or count it.
    """

    observation: Any
    """A pytree with [time + 1, env, ...] leaves."""
    action: Any
    """[time, env] integers, or [time, env, size] numbers as sampled, before any clipping."""
    reward: Any
    """[time, env]"""
    terminated: Any
    """[time, env]: the episode ended, and nothing follows."""
    truncated: Any
    """[time, env]: the episode was cut short. `terminated` wins where both are set."""
    valid: Any
    """[time, env]: the row is a real transition."""
    behaviour: Any
    """The distribution that each action was drawn from, with [time, env, ...] leaves."""
    version: Any
    """[env]: how many updates the behaviour policy had had."""
    first_carry: Any = ()
    """[env, ...]: the policy's memory before the first row."""
    first_return: Any = ()
    """[env]: the discounted return of each episode before the first row, by which rewards are
    scaled. It is what `Agent.last_return` gave for the trajectory before. Without it, that return
    starts from 0."""
    replayed: Any = ()
    """In a sample from a replay buffer, the `Replayed` record of each row."""

    @staticmethod
    def env_axes() -> "Trajectory":
        """Each field's environment axis, along which a batch is split among devices."""
        return Trajectory(1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 1)
