"""gymnax: environments that compile into the training program."""

import dataclasses
import inspect
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..checking import Checker
from ..errors import UnknownKeyword
from ..interface import DeviceEnv, EnvConfig, TimeStep
from ..random_keys import is_key
from ..spaces import Space, as_env_action, from_zero, map_parts, parts
from .deferred_import import deferring
from .gymnax_frames import painter
from .space_conversion import convert_spaces

with deferring("seaborn"), deferring("matplotlib.pyplot"):  # They take seconds, and only draw.
    import gymnax


class _State(NamedTuple):
    inner: Any
    observation: Any
    resetting: jax.Array


def names() -> list[str]:
    return list(gymnax.registered_envs)


def kind(name: str) -> str:
    return "minatar" if name.endswith("-MinAtar") else "classic"


def is_built_in(name: str) -> bool:
    return f'"{name}"' in inspect.getsource(inspect.getmodule(gymnax.make) or gymnax)


def keywords(name: str) -> set[str]:
    env, params = gymnax.make(name)
    fields = {field.name for field in dataclasses.fields(params)}
    return fields | set(inspect.signature(type(env)).parameters)


def require_can_run(name: str) -> None:
    """All of gymnax's own can. Building them to see would download a data set."""


def make(config: EnvConfig) -> DeviceEnv:
    env, params = _construct(config.name, dict(config.kwargs))
    if config.max_episode_steps:
        params = params.replace(max_steps_in_episode=config.max_episode_steps)
    observations, actions = convert_spaces(
        env.observation_space(params), env.action_space(params), config
    )

    checker = Checker(config.name)

    def observe(observation: Any, call: str = "step_env") -> Any:
        def conform(space: Space, part: Any) -> jax.Array:
            part = jnp.asarray(part, space.dtype)
            checker.require_shape(call, space, part.shape, "observation")
            return from_zero(space, part.reshape(space.shape))

        return map_parts(conform, observations, observation)

    def reset(key: jax.Array) -> tuple[_State, Any]:
        observation, inner = env.reset(_typed(key), params)
        # Weak types would change at the first step, and the program would compile twice.
        inner = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), inner)
        observation = observe(observation, "reset_env")
        return _State(inner, observation, jnp.array(False)), observation

    def step(state: _State, action: jax.Array, key: jax.Array) -> tuple[_State, TimeStep]:
        observation, inner, reward, terminated, truncated, info = env.step(
            _typed(key), state.inner, as_env_action(actions, action), params
        )
        # gymnax resets within the step that ends an episode. Its new state is held for one
        # step, so that the last observation has a row of its own, as on the other back ends.
        valid = ~state.resetting
        terminated, truncated = (valid & flag.reshape(()) for flag in (terminated, truncated))
        done = terminated | truncated
        reward = jnp.where(valid, jnp.asarray(reward, jnp.float32).reshape(()), 0)
        seen, inner = jax.tree.map(
            lambda new, held: jnp.where(valid, new, held),
            (observe(info["final_observation"]), inner),
            (state.observation, state.inner),
        )
        return (
            _State(inner, observe(observation), done),
            TimeStep(seen, reward, terminated, truncated, valid, reward, done),
        )

    # Tracing now makes a faulty environment fail before a run starts.
    key, action = np.zeros(2, np.uint32), np.zeros(actions.shape, actions.dtype)
    jax.eval_shape(lambda key, action: step(reset(key)[0], action, key), key, action)
    if any(part.dtype.kind in "iu" for part in parts(observations)):
        first = jax.device_get(jax.jit(lambda key: env.reset(_typed(key), params)[0])(key))
        by_key = map_parts(lambda _, part: part, observations, first)
        checker.observation("reset_env", observations, by_key)
    paint = painter(env, params)
    render = paint and (lambda state: paint(state.inner, state.observation))
    return DeviceEnv(config.name, observations, actions, reset, step, render)


def _typed(key: jax.Array) -> jax.Array:
    """An environment that keeps a key in its state needs one kind, from every caller."""
    return key if is_key(key) else jax.random.wrap_key_data(key)


def _construct(name: str, kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """Each keyword goes to the constructor, to the parameters, or to both if both have it."""
    factory = inspect.signature(gymnax.registration._registry[name]).parameters
    try:
        env, params = gymnax.make(name, **{key: kwargs[key] for key in kwargs if key in factory})
    except TypeError:  # A factory may pass on arguments that its own signature does not name.
        env, params = gymnax.make(name, **kwargs)
    if not kwargs:
        return env, params
    fields = {field.name for field in dataclasses.fields(params)}
    constructor = inspect.signature(type(env)).parameters
    arguments = {key for key in (*factory, *constructor) if not _is_catch_all(factory.get(key))}
    if not any(map(_is_catch_all, constructor.values())):
        known = sorted(fields | arguments)
        for key in kwargs.keys() - known:
            raise UnknownKeyword(key, known)
    built: Any = gymnax.make(
        name, **{key: kwargs[key] for key in kwargs if key in arguments or key not in fields}
    )
    changes = {key: kwargs[key] for key in kwargs.keys() & fields}
    changes = {key: jnp.asarray(v) if isinstance(v, list) else v for key, v in changes.items()}
    return built[0], built[1].replace(**changes)


def _is_catch_all(argument: inspect.Parameter | None) -> bool:
    return argument is not None and argument.kind is argument.VAR_KEYWORD
