"""gymnax: environments that compile into the training program."""

import contextlib
import dataclasses
import functools
import inspect
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..checking import Checker
from ..errors import InputError, UnknownKeyword
from ..imports import as_json_holds, import_path
from ..interface import DeviceEnv, EnvConfig, TimeStep
from ..jax_env import strongly_typed, traced_info, traced_observation, traced_once
from ..parameters import numbers_among
from ..random_keys import as_typed_key
from ..spaces import Actions, Observations, as_env_action, map_parts, parts
from .adapting.objects import find_object, likely_arguments, same_state
from .adapting.space_conversion import convert_spaces
from .adapting.wrapping import wrapped
from .deferred_import import deferring
from .gymnax_frames import painter
from .gymnax_keywords import require_effects, with_changes, with_traced_changes, without_derived

with deferring("seaborn"), deferring("matplotlib.pyplot"):  # They take seconds, and only draw.
    import gymnax

_FIRST_STEPS = 5
_BOOKKEEPING = ("discount", "terminated", "truncated", "final_observation")


class _State(NamedTuple):
    inner: Any
    observation: Any
    resetting: jax.Array


def names() -> list[str]:
    return list(gymnax.registered_envs)


def kind(name: str) -> str | None:
    if name.endswith("-MinAtar"):
        return "minatar"
    return "classic" if is_built_in(name) else None


@functools.cache
def is_built_in(name: str) -> bool:
    return f'"{name}"' in inspect.getsource(inspect.getmodule(gymnax.make) or gymnax)


def keywords(name: str) -> set[str]:
    env, params = gymnax.make(name)
    fields = {field.name for field in dataclasses.fields(params)}
    return fields | set(inspect.signature(type(env)).parameters)


def require_can_run(name: str) -> None:
    """All of gymnax's own can. Building them to see would download a data set."""


def make(config: EnvConfig) -> DeviceEnv:
    env, params, changes = _construct(config.name, dict(config.kwargs))
    build = functools.partial(_adapted, wrapped(env, config, "gymnax"), config)
    if config.space_rules < 3:
        return build(params.replace(**changes))
    built = build(with_changes(params, changes))
    require_effects(built, params, changes, build)
    return built


def _adapted(env: Any, config: EnvConfig, params: Any) -> DeviceEnv:
    if config.max_episode_steps:
        params = params.replace(max_steps_in_episode=config.max_episode_steps)
    observations, actions = convert_spaces(
        env.observation_space(params), env.action_space(params), config
    )

    if config.wrappers or hasattr(env, "_env"):
        _require_final_observation_is_wrapped(env, params, actions, config.name)
    built = _functions(env, config.name, observations, actions, params)
    if any(part.dtype.kind in "iu" for part in parts(observations)):
        first_observation = jax.jit(lambda key: env.reset(as_typed_key(key), params)[0])
        first = jax.device_get(first_observation(np.zeros(2, np.uint32)))
        by_key = map_parts(lambda _, part: part, observations, first)
        Checker(config.name).observation("reset_env", observations, by_key)

    def rebuilt(values: Mapping[str, Any]) -> DeviceEnv:
        changed = with_traced_changes(params, values)
        return _functions(env, config.name, observations, actions, changed)

    fields = numbers_among(getattr(params, "__dict__", {}))
    return dataclasses.replace(built, parameters=without_derived(params, fields), rebuilt=rebuilt)


def _functions(
    env: Any, name: str, observations: Observations, actions: Actions, params: Any
) -> DeviceEnv:
    checker = Checker(name)

    def observe(observation: Any, call: str = "step_env") -> Any:
        return traced_observation(checker, call, observations, observation)

    def reset(key: jax.Array) -> tuple[_State, Any]:
        observation, inner = env.reset(as_typed_key(key), params)
        observation = observe(observation, "reset_env")
        return _State(strongly_typed(inner), observation, jnp.array(False)), observation

    def step(state: _State, action: jax.Array, key: jax.Array) -> tuple[_State, TimeStep]:
        observation, inner, reward, terminated, truncated, info = env.step(
            as_typed_key(key), state.inner, as_env_action(actions, action), params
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
        numbers = traced_info({k: v for k, v in info.items() if k not in _BOOKKEEPING}, name)
        return (
            _State(inner, observe(observation), done),
            TimeStep(seen, reward, terminated, truncated, valid, reward, done).with_info(numbers),
        )

    paint = painter(env, params)
    render = paint and (lambda state: paint(state.inner, state.observation))
    return traced_once(DeviceEnv(name, observations, actions, reset, step, render))


def _require_final_observation_is_wrapped(
    env: Any, params: Any, actions: Actions, name: str
) -> None:
    """Agents see `info["final_observation"]`, which within an episode must be the observation."""
    key = jax.random.key(0)
    action = as_env_action(actions, jnp.zeros(actions.shape, actions.dtype))
    _, state = env.reset(key, params)
    for _ in range(_FIRST_STEPS):
        observation, state, _, terminated, truncated, info = env.step(key, state, action, params)
        seen = jax.tree.leaves(info.get("final_observation"))
        pairs = itertools.zip_longest(seen, jax.tree.leaves(observation))
        if not (terminated or truncated or all(np.array_equal(*pair) for pair in pairs)):
            raise InputError(
                f"a wrapper of {name} changes the observation, and not info['final_observation']. "
                "Change both in its step(), as gymnax's own wrappers do."
            )


def settings_of(given: Any) -> dict[str, Any] | None:
    """Those that build an instance again, if what they build is the same in every attribute."""
    env, params = _with_params(given)
    with contextlib.suppress(Exception):
        kwargs = as_json_holds(likely_arguments(env))
        fields = {
            name: value for name, value in vars(params).items() if as_json_holds({name: value})
        }
        fields = without_derived(params, fields)
        for name in filter(
            None, [env.name if env.name in names() else None, import_path(type(env))]
        ):
            twin, first, changes = _construct(name, (kwargs or {}) | fields)
            if same_state(env, twin) and same_state(params, with_changes(first, changes)):
                return {"name": name, "kwargs": (kwargs or {}) | fields}
    return None


def _with_params(built: Any) -> tuple[Any, Any]:
    return built if isinstance(built, tuple) else (built, built.default_params)


def _maker(name: str) -> tuple[Any, Any]:
    """A function from keywords to (environment, parameters), and one that has its signature."""
    if (found := find_object(name)) is None:
        return functools.partial(gymnax.make, name), gymnax.registration._registry[name]
    factory = found if callable(found) else lambda: found
    return lambda **kwargs: _with_params(factory(**kwargs)), factory


def _construct(name: str, kwargs: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """The environment, its parameters, and the keywords that are to change those.

    Each keyword goes to the constructor, to the parameters, or to both if both have it.
    """
    make, signed = _maker(name)
    factory = inspect.signature(signed).parameters
    try:
        env, params = make(**{key: kwargs[key] for key in kwargs if key in factory})
    except TypeError:  # A factory may pass on arguments that its own signature does not name.
        env, params = make(**kwargs)
    if not kwargs:
        return env, params, {}
    fields = {field.name for field in dataclasses.fields(params)}
    constructor = inspect.signature(type(env)).parameters
    arguments = {key for key in (*factory, *constructor) if not _is_catch_all(factory.get(key))}
    takes_any = (
        any(map(_is_catch_all, constructor.values())) and type(env).__init__ is not object.__init__
    )
    if not takes_any:
        known = sorted(fields | arguments)
        for key in kwargs.keys() - known:
            raise UnknownKeyword(key, known)
    built = make(**{key: kwargs[key] for key in kwargs if key in arguments or key not in fields})
    changes = {key: kwargs[key] for key in kwargs.keys() & fields}
    changes = {key: jnp.asarray(v) if isinstance(v, list) else v for key, v in changes.items()}
    return built[0], built[1], changes


def _is_catch_all(argument: inspect.Parameter | None) -> bool:
    return argument is not None and argument.kind is argument.VAR_KEYWORD
