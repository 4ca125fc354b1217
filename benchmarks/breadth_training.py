"""One agent's speed on one kind of environment, and its limit. Run by breadth.py."""

import contextlib
import functools
import json
import math
import sys
import tempfile
import time
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import steady_speed
from jax.extend.core import jaxprs_in_params
from limits import matmul_rate, timed

import shoal
from shoal.configs import resolve
from shoal.envs import Discrete, HostEnv, step_batch
from shoal.experiments.experiment import Experiment
from shoal.launch.profiling.traffic import loop_counts, outermost_scope
from shoal.launch.rollouts.records import rollout_shapes

SECONDS = 1.2
ENDLESS = {"steps": "1000M", "eval.every": 0, "time_phases": "never"}


def operations(jaxpr: Any, passes: Mapping[str, float], scope: str = "") -> float:
    """The operations in a program's matmuls. `passes` counts each named scope's `while_loop`."""
    total = 0.0
    for equation in jaxpr.eqns:
        name, own_scope = equation.primitive.name, scope or outermost_scope(equation)
        if name == "dot_general":
            (summed, _), _ = equation.params["dimension_numbers"]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
            total += 2 * depth * equation.outvars[0].aval.size
        inner = [operations(each, passes, own_scope) for each in jaxprs_in_params(equation.params)]
        repeats = passes.get(own_scope, 1) if name == "while" else equation.params.get("length", 1)
        total += repeats * max(inner, default=0)
    return total


def operations_of_a_step(experiment: Experiment, row: dict[str, Any]) -> float:
    """For acting and learning, in an update like that which logged `row`."""
    agent, config, state = experiment.agent, experiment.config, experiment.state_shapes()
    sizes, space = (
        (config.agent.rollout_length, config.env.num_envs),
        experiment.env.observation_space,
    )
    collected = learnt = rollout_shapes(agent, state, space, *sizes).trajectory
    if agent.replay:
        columns = config.agent.batch_size * config.agent.minibatches
        learnt = rollout_shapes(agent, state, space, 1, columns).trajectory
    loops = config.agent.epochs if getattr(config.agent, "fresh_advantages", False) else 1
    passes = {**loop_counts(agent, row), "gradient": row.get("gradient_steps", 1) / loops}

    def act_and_learn(state: Any, collected: Any, learnt: Any) -> None:
        keys = jax.random.split(jax.random.key(0), sizes[1])
        act = functools.partial(agent.act, state, collected.first_carry)
        jax.lax.map(lambda observation: act(observation, keys), collected.observation[1:])
        agent.update(state, learnt, keys[0])

    program = jax.make_jaxpr(act_and_learn)(state, collected, learnt)
    return operations(program.jaxpr, passes) / math.prod(sizes)


def simulator_seconds(env: Any, num_envs: int) -> float:
    """For a step of one environment, with no policy."""
    space = env.action_space
    action = np.zeros((num_envs, *space.shape), np.int32 if isinstance(space, Discrete) else "f")
    if isinstance(env, HostEnv):
        with contextlib.closing(env.open(range(num_envs), 1)) as batch:
            batch.reset()
            began, calls = time.perf_counter(), 0
            while time.perf_counter() - began < 0.3:
                _, calls = batch.step(action), calls + 1
            return (time.perf_counter() - began) / calls / num_envs

    def rollout(keys: jax.Array) -> Any:
        def step(state: Any, keys: jax.Array) -> Any:
            return step_batch(env, state, jnp.asarray(action), keys)[:2]

        return jax.lax.scan(step, jax.vmap(env.reset)(keys[0])[0], keys)

    keys = jax.random.split(jax.random.key(0), (128, num_envs))
    return timed(rollout, keys)[1] / keys.size


def measure(settings: dict[str, Any], factor: int, rate: float) -> dict[str, float]:
    """With `factor` times the preset's environments."""
    settings = settings | ENDLESS | {"env.num_envs": factor * resolve(settings).env.num_envs}
    rows = []

    def enough(row: dict[str, Any]) -> Any:
        if row.get("update_seconds") != 0:  # A buffer first has to fill.
            rows.append(row)
        if len(rows) > 2 and rows[-1]["seconds"] - rows[0]["seconds"] > SECONDS:
            return shoal.STOP

    with tempfile.TemporaryDirectory() as out:
        first = shoal.train(**settings, out=out, quiet=True, callback=enough).metrics[0]
    experiment = Experiment.build(resolve(settings))
    seconds = simulator_seconds(experiment.env, settings["env.num_envs"])
    seconds += operations_of_a_step(experiment, rows[-1]) / rate
    return {"speed": steady_speed(rows), "limit": 1 / seconds, "start": first["seconds"]}


if __name__ == "__main__":
    rate = matmul_rate()
    print(json.dumps([measure(*case, rate) for case in json.loads(sys.argv[1])]))
