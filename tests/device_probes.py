"""Small gymnax environments with known answers."""

import functools

import gymnax
import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces


class Probe(environment.Environment):
    """The twin of `probes.Constant` or, with `clock`, of `probes.Clock`."""

    def __init__(self, length=-1, clock=False, fault=None, limit=5):
        self.length, self.clock, self.fault, self.limit = length, clock, fault, limit

    @property
    def default_params(self):
        return environment.EnvParams(max_steps_in_episode=1000 if self.fault else self.limit)

    def get_obs(self, state, params=None, key=None):
        broken = (self.fault == "observation") & (state.time > 40)
        return state.time if self.clock else jnp.where(broken, jnp.inf, jnp.ones(1))

    def reset_env(self, key, params):
        state = environment.EnvState(time=0)
        return self.get_obs(state), state

    def step_env(self, key, state, action, params):
        state = state.replace(time=state.time + 1)
        ended = state.time == self.length
        reward = jnp.where((self.fault == "reward") & (state.time > 40), jnp.nan, 1.0)
        return self.get_obs(state), state, reward * ended if self.clock else reward, ended, {}

    def action_space(self, params):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Discrete(6) if self.clock else spaces.Box(0, 1, (1,))


class Gate(Probe):
    """Pays 1 for the one action of three that its mask allows, and NaN for any other."""

    def get_obs(self, state, params=None, key=None):
        return {"action_mask": jnp.arange(3) == state.time % 3, "time": (state.time, jnp.ones(2))}

    def step_env(self, key, state, action, params):
        reward = jnp.where(action == state.time % 3, 1.0, jnp.nan)
        state = state.replace(time=state.time + 1)
        return self.get_obs(state), state, reward, False, {}

    def action_space(self, params):
        return spaces.Discrete(3)

    def observation_space(self, params):
        time = spaces.Tuple([spaces.Discrete(6), spaces.Box(0, 1, (2,))])
        return spaces.Dict({"action_mask": spaces.Box(0, 1, (3,)), "time": time})


class Shows(Probe):
    """Declares Discrete(6), and shows `shown` and then the numbers after it."""

    def __init__(self, shown=0):
        super().__init__(clock=True)
        self.shown = shown

    def get_obs(self, state, params=None, key=None):
        return jnp.asarray(self.shown) + state.time


@struct.dataclass
class KeyedState(environment.EnvState):
    key: jax.Array


class Keyed(Probe):
    """Pays a random amount, drawn with a key that it keeps in its state."""

    def reset_env(self, key, params):
        return jnp.ones(1), KeyedState(time=0, key=key)

    def step_env(self, key, state, action, params):
        key, later = jax.random.split(state.key)
        return jnp.ones(1), KeyedState(state.time + 1, later), jax.random.uniform(key), False, {}


class Steered(Probe):
    """With continuous actions, which change nothing."""

    def action_space(self, params):
        return spaces.Box(10, 14, (1,))


class NeedsLength(Probe):
    def __init__(self, length):
        super().__init__(length)


gymnax.register("NeedsLength-device", NeedsLength)
gymnax.register("NeedsLengthByFactory-device", lambda length, **_: NeedsLength(length))
gymnax.register("Blackjack-v1", Probe)  # Gymnasium has a task of this name.
gymnax.register("Gate-device", Gate)
gymnax.register("Shows-device", Shows)
gymnax.register("Keyed-device", Keyed)
for name, kwargs in {
    "Endless": {},
    "Forever": {"limit": 10**9},
    "OneStep": {"length": 1},
    "Clock": {"length": 4, "clock": True},
    "Fault_reward": {"fault": "reward"},
    "Fault_observation": {"fault": "observation"},
}.items():
    gymnax.register(f"{name}-device", functools.partial(Probe, **kwargs))
    gymnax.register(f"Steered{name}-device", functools.partial(Steered, **kwargs))
