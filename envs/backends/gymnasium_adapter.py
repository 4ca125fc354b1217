"""Gymnasium: any environment, in this process or in workers."""

import contextlib
import copy
import dataclasses
import functools
import inspect
from collections.abc import Sequence
from typing import Any, cast

import gymnasium
import gymnasium.envs
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import SyncVectorEnv

from ..hangs import HangDetector
from ..interface import EnvConfig, HostEnv
from ..origins import UNDECIDED, find_origins
from .adapting.objects import find_object
from .adapting.space_conversion import convert_spaces
from .adapting.vector_batch import VectorBatch
from .adapting.vector_info import VectorInfo
from .adapting.wrapping import wrapped
from .for_gymnasium import objects
from .for_gymnasium.action_masks import MaskInObservation, keep_hidden_mask, lacks_mask
from .for_gymnasium.first_steps import Sample, remembers_episodes, try_steps
from .for_gymnasium.global_generators import watching_global_generators
from .for_gymnasium.normalizers import turn_off_normalizers
from .for_gymnasium.opening import Opener
from .for_gymnasium.share import in_this_process
from .for_gymnasium.users_code import may_draw_globally
from .for_gymnasium.wrappers import (
    CheckedInterface,
    CheckedObservations,
    FromOrigins,
    with_checked_interface,
)


def names() -> list[str]:
    return list(gymnasium.registry)


def kind(name: str) -> str | None:
    family = str(gymnasium.spec(name).entry_point).removeprefix("gymnasium.envs.").partition(".")[0]
    return {"mujoco": "mujoco", "classic_control": "classic", "toy_text": "classic"}.get(family)


def is_built_in(name: str) -> bool:
    return f'"{name}"' in inspect.getsource(gymnasium.envs)  # Where it registers its own.


def keywords(name: str) -> set[str]:
    """The constructor's. If its simulator is not installed, those that the registry gives it."""
    creator = gymnasium.spec(name).entry_point
    try:
        function: Any = load_env_creator(creator) if isinstance(creator, str) else creator
    except (ImportError, gymnasium.error.Error):
        alike = (spec for spec in gymnasium.registry.values() if spec.entry_point == creator)
        return {key for spec in alike for key in spec.kwargs}
    return set(inspect.signature(function).parameters)


def require_can_run(name: str) -> None:
    """Raise what `make` would for a missing simulator or for spaces that are not supported."""
    _build(gymnasium.spec(name), EnvConfig(name), False, ()).close()


def settings_of(env: gymnasium.Env) -> dict[str, Any] | None:
    """Those that build an instance again. One of Gymnasium's own keeps its name, for its preset."""
    settings, spec = objects.instance_settings(env), env.unwrapped.spec
    if settings and spec and is_built_in(spec.id) and "max_episode_steps" in settings:
        return settings | {"name": spec.id}
    if not settings and objects.taken_apart(env)[2]:
        return {"wrappers": []}  # It has its own, and must not get a run's as well.
    return settings


def make(config: EnvConfig) -> HostEnv:
    """Try one instance for a few steps, which shows most mistakes and how it is best run."""
    hangs = HangDetector(config.name, config.timeout)
    return hangs.run_and_poll(lambda: _make(config, hangs))


def _make(config: EnvConfig, hangs: HangDetector) -> HostEnv:
    source = find_object(config.name)
    source = gymnasium.spec(config.name) if source is None else source
    # Under older rules a mask was used only if it was asked for, and then it had to be there.
    masked = config.action_mask and config.space_rules < 3
    build = functools.partial(_build, source, config, masked, ())

    def open_sample() -> tuple[SyncVectorEnv, Sample]:
        opened.close()
        sample = hangs.call("the constructor", in_this_process, [functools.partial(Sample, build)])
        opened.callback(hangs.call, "close()", sample.close)
        return sample, cast(Sample, sample.envs[0])

    with watching_global_generators() as were_used, contextlib.ExitStack() as opened:
        sample, recorded = open_sample()
        if config.action_mask and not masked and hangs.call("reset()", lacks_mask, recorded.env):
            masked, build = True, functools.partial(_build, source, config, True, ())
            sample, recorded = open_sample()
        one, spaces = recorded.env, (recorded.observation_space, recorded.action_space)
        converted = convert_spaces(*spaces, config)
        env = HostEnv(config.name, *converted, lambda *_: as_sample(None), hangs=hangs)
        as_sample = functools.partial(
            VectorBatch, env, sample, VectorInfo(EnvConfig(config.name), 1)
        )
        try_steps(as_sample([0]), converted)
        # The quickest step, as the first ones run cold code, and other work delays any.
        step_time, observations = min(recorded.times), list(recorded.observations)
        metadata, draws_globally = one.metadata, were_used() or may_draw_globally(one)
        is_users = bool(config.wrappers) or not is_built_in(config.name)
        remembers = is_users and remembers_episodes(as_sample([0]), as_sample(None), one, converted)
        origins, normalizers = config.origins, one.get_wrapper_attr("normalizers")
        attributes = _attributes(one)
        if origins == UNDECIDED:
            origins = find_origins(converted[0], observations) if is_users else ()
        if origins:
            build = functools.partial(_build, source, config, masked, origins)
            spaces = FromOrigins(one, converted[0], origins).observation_space, spaces[1]
    opener = Opener(env, config, build, spaces, step_time, draws_globally)
    return dataclasses.replace(
        env,
        open=opener.open,
        open_to_evaluate=opener.to_evaluate,
        open_to_render=opener.to_render
        if "rgb_array" in metadata.get("render_modes", ())
        else None,
        count_workers=opener.count_workers,
        frame_rate=metadata.get("render_fps") or HostEnv.frame_rate,
        may_be_exclusive=not is_built_in(config.name),
        remembers=remembers,
        normalizers=normalizers,
        origins=origins,
        attributes=attributes,
    )


def _attributes(env: gymnasium.Env) -> frozenset[str]:
    """Its own, and those of all that it wraps."""
    inner = _attributes(env.env) if isinstance(env, gymnasium.Wrapper) else frozenset()
    return inner.union(name for name in dir(env) if not name.startswith("__"))


def _build(
    source: Any, config: EnvConfig, masked: bool, origins: Sequence[str], **more: Any
) -> gymnasium.Env:
    """`source` is the spec of a registered environment, or a user's object."""
    kwargs = copy.deepcopy(dict(config.kwargs)) | more  # An environment may change a list.
    limit = config.max_episode_steps or kwargs.pop("max_episode_steps", None)
    with contextlib.ExitStack() as on_failure:
        if isinstance(source, EnvSpec):
            env = gymnasium.make(source, limit, disable_env_checker=True, **kwargs)
        else:
            env = objects.build(source, limit, **kwargs)
        on_failure.callback(env.close)
        env = with_checked_interface(env, config.name)
        if config.wrappers:
            env = CheckedInterface(wrapped(env, config, "gymnasium", gymnasium.Env), config.name)
        normalizers = turn_off_normalizers(env) if config.space_rules >= 3 else frozenset()
        if config.action_mask and config.space_rules >= 3:
            keep_hidden_mask(env)
        env = MaskInObservation(env, config) if masked else env
        observations, _ = convert_spaces(env.observation_space, env.action_space, config)
        on_failure.pop_all()
    env = CheckedObservations(env, config, observations, normalizers)
    return FromOrigins(env, observations, origins) if origins else env
