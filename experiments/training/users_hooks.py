"""Calling the functions that the setting `hooks` names, and checking what they ask for."""

import copy
import json
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ...configs import ENV_KEYWORD, check_conditions, flatten, hook_functions, keywords, schema
from ...envs import InputError, RunError, describe, require_changeable
from ...launch.cluster import Group
from ...launch.runner import UpdateReport
from ..callbacks import STOP
from ..experiment import Experiment
from ..runs.record import Record, Row
from .hooks import Decision, Hook

_STATE = "users"


class UsersHooks(Hook):
    """They are due after a run's first update, and at each multiple of `hook_every` steps.

    Only the first rank calls them, so they need not be deterministic.
    """

    def __init__(self, experiment: Experiment, group: Group) -> None:
        self._config, self._env, self._group = experiment.config, experiment.env, group
        self._functions = hook_functions(experiment.config.hooks)

    def due_at(self, record: Record) -> float:
        return self._due_after(record.steps)

    def after_span(self, record: Record, updates: Sequence[UpdateReport]) -> Decision:
        first = {"called_at": 0, "memories": [{} for _ in self._functions]}
        latest = {"diagnostics": updates[-1].diagnostics}
        record.hooks[_STATE] = first | record.hooks.get(_STATE, {}) | latest
        return Decision()

    def before_span(self, record: Record) -> Decision:
        state = record.hooks.get(_STATE)
        if not state or record.steps < self._due_after(state["called_at"]):
            return Decision()
        answer = failure = None
        try:
            answer = None if self._group.rank else self._call(record, state)
        except RunError as error:
            failure = error
        answer, cause = self._group.exchange([answer, failure and str(failure)])[0]
        if cause:  # On every rank, so that they can save the run together.
            raise failure or RunError(cause)
        changes, memories, stop = answer
        if stop:  # They stay due, so that a run which is resumed before it ends asks again.
            return Decision(finish="request")
        record.hooks[_STATE] = state | {"called_at": record.steps, "memories": memories}
        return Decision(changes)

    def _due_after(self, steps: int) -> int:
        every = self._config.hook_every
        return (steps // every + 1) * every if steps else 1

    def _call(self, record: Record, state: Mapping[str, Any]) -> tuple[Row, list[Any], bool]:
        row = record.counts() | state["diagnostics"] | record.ratios(state["diagnostics"])
        row |= record.last_evaluation | record.changes
        changes, memories, stop = {}, copy.deepcopy(state["memories"]), False
        for index, (name, function) in enumerate(self._functions):
            try:
                answer = function(copy.deepcopy(row), memories[index])
            except Exception as error:
                raise RunError(f"the hook {name} raised {describe(error)}") from error
            try:
                memories[index] = _as_json_gives_it_back(memories[index])
                stop |= answer is STOP
                changes |= {} if answer is None or answer is STOP else self._checked(answer, record)
            except InputError as error:
                raise RunError(f"the hook {name}: {error}") from error
        return changes, memories, stop

    def _checked(self, answer: object, record: Record) -> dict[str, Any]:
        if not isinstance(answer, Mapping):
            raise InputError(
                f"it returned {answer!r:.40}. Return a dict of settings, None or shoal.STOP."
            )
        fields, changes = schema(self._config.agent_name), {}
        floats = [k for k, f in fields.items() if k.startswith("agent.") and f.type is float]
        for key, value in flatten(answer).items():
            value = np.asarray(value) if isinstance(value, jax.Array) else value
            if key.startswith(ENV_KEYWORD):
                changes[key] = keywords.plain_value(key, value)
                require_changeable(self._env, key.removeprefix(ENV_KEYWORD), changes[key])
            elif key in floats:
                self._require_effect(key, record)
                changes[key] = fields[key].parse(key, value)
            else:
                see = f"A hook can change the agent's floats, and {ENV_KEYWORD}NAME."
                raise InputError.unknown("changeable setting", key, floats, see)
        return changes

    def _require_effect(self, key: str, record: Record) -> None:
        config, stages = self._config, record.lineage["stages"]
        check_conditions(config, [key])
        if needed := schema(config.agent_name)[key].setting.implies:
            name, value = needed
            if getattr(config.agent, name) != value:
                raise InputError(f"{key} has no effect unless agent.{name} is {value}. Set that.")
        if config.adaptive and key == f"agent.{config.algorithm.setting_for('trust_region')}":
            raise InputError(f"--adapt sets {key} too. Leave it to one of them.")
        if stages and key in stages[-1]["settings"]:
            raise InputError(f"--search=pbt sets {key} too. Leave it to one of them.")


def _as_json_gives_it_back(memory: dict[str, Any]) -> dict[str, Any]:
    """So that a hook sees the same whether or not the run has been resumed."""
    try:
        return json.loads(json.dumps(memory, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"its memory cannot be saved ({describe(error)}). Keep only finite numbers, text, "
            "lists and dicts in it."
        ) from error
