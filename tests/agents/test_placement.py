"""One update is the same however its batch is sharded or chunked."""

import functools
import itertools
import re

import jax
import pytest
from batches import (
    ACTIONS,
    KEY,
    SOLVED,
    assert_close,
    moved,
    sharded,
    small_agent,
    uneven_trajectory,
)

from shoal.agents import NetworkConfig, trpo
from shoal.agents.parts.batch import estimate_advantages
from shoal.agents.parts.collectives import after
from shoal.agents.parts.networks.actor_critic import ActorCritic
from shoal.configs import resolve
from shoal.envs import Box, Trajectory

FLOAT64, FLOAT32 = 1e-9, 1e-3


@functools.cache
def case(actions, double, shape=(3,), chunk_size=0, solved=False):
    """A function of (state, trajectory) giving the raw gradient and the update, and its inputs."""
    settings = {"entropy_bonus": 0.01, "fisher_stride": 2, "chunk_size": chunk_size}
    settings |= SOLVED | {"factors_every": 2} if solved else {}
    agent, state = small_agent(actions, Box(shape), cg_steps=5, **settings)
    model = ActorCritic.build(Box(shape), ACTIONS[actions], NetworkConfig(hidden=(8,)))

    def function(state, trajectory, axis_name=None):
        net = model.bind(state, axis_name)
        batch, h = estimate_advantages(net, state, trajectory)[0], state.hyperparameters
        gradient, _, means = trpo.policy_gradient(net, state.params["policy"], batch, h)
        trajectory = trajectory._replace(
            reward=after(means["entropy"], trajectory.reward, axis_name)
        )
        new, diagnostics = agent.update(state, trajectory, KEY, axis_name)
        return gradient, new._replace(hyperparameters=None), diagnostics

    return function, jax.device_get((state, uneven_trajectory(agent, state, shape=shape)))


@functools.cache
def unsharded(*options):
    function, inputs = case(*options)
    result = jax.device_get(jax.jit(function)(*inputs))
    assert result[2]["kl"] > 0, "the reference update must move the policy"
    return result


@pytest.mark.parametrize(
    ("actions", "double", "transform", "count"),
    [
        pytest.param("categorical", True, "shard_map", 1, marks=pytest.mark.slow),
        pytest.param("categorical", True, "shard_map", 2, marks=pytest.mark.slow),
        ("categorical", True, "shard_map", 4),
        ("categorical", True, "vmap", 4),
        pytest.param("gaussian", True, "unchecked", 2, marks=pytest.mark.slow),
        ("gaussian", True, "pmap", 4),
        pytest.param("gaussian", False, "shard_map", 2, marks=pytest.mark.slow),
        pytest.param("gaussian", False, "shard_map", 4, marks=pytest.mark.slow),
    ],
)
def test_gradient_and_update_do_not_depend_on_sharding(actions, double, transform, count):
    with jax.enable_x64(double):
        function, inputs = case(actions, double)
        result = sharded(transform, count, function, Trajectory.env_axes())(*inputs)
        assert_close(result, unsharded(actions, double), FLOAT64 if double else FLOAT32)


@pytest.mark.parametrize(
    ("transform", "count"),
    [
        pytest.param("shard_map", 1, marks=pytest.mark.slow),
        pytest.param("pmap", 2, marks=pytest.mark.slow),
        ("shard_map", 4),
    ],
)
def test_a_preconditioned_update_does_not_depend_on_sharding(x64, transform, count):
    options = "gaussian", True, (3,), 0, True
    function, inputs = case(*options)
    result = sharded(transform, count, function, Trajectory.env_axes())(*inputs)
    assert_close(result, unsharded(*options), FLOAT64)


@pytest.mark.parametrize("memory", ["none", pytest.param("gru", marks=pytest.mark.slow)])
def test_steps_on_minibatches_do_not_depend_on_sharding(x64, memory):
    network = NetworkConfig(hidden=(8,), memory=memory, memory_size=4)
    agent, state = small_agent(network=network, minibatches=3, endless_horizon=50, cg_steps=3)
    inputs = jax.device_get((state, uneven_trajectory(agent, state)))

    def update(state, trajectory, axis_name=None):
        return agent.update(state, trajectory, KEY, axis_name)

    expected = jax.jit(update)(*inputs)
    assert expected[1]["kl"] > 0 and expected[0].version == 1
    assert_close(sharded("shard_map", 4, update, Trajectory.env_axes())(*inputs), expected, FLOAT64)


@pytest.mark.slow
@pytest.mark.parametrize("solved", [False, True])
def test_a_chunked_and_sharded_cnn_update_equals_the_plain_one(x64, solved):
    function, inputs = case("categorical", True, (6, 6, 2), 5, solved)
    program = sharded("shard_map", 2, function, Trajectory.env_axes())
    for _ in range(20):  # All-reduces that race would go wrong only now and then.
        assert_close(
            program(*inputs), unsharded("categorical", True, (6, 6, 2), 0, solved), FLOAT64
        )


@pytest.mark.parametrize(
    ("name", "actions", "settings"),
    [
        pytest.param(
            "ppo",
            "gaussian",
            {"objective": "adaptive_kl", "stop_kl": 1e-5, "chunk_size": 5},
            marks=pytest.mark.slow,
        ),
        pytest.param("a2c", "gaussian", {"shared_torso": True}, marks=pytest.mark.slow),
        ("impala", "categorical", {"chunk_size": 3 * 13}),
        ("dqn", "categorical", {"minibatches": 2, "dueling": True, "target_every": 1}),
    ],
)
def test_the_other_agents_agree_on_one_two_and_four_devices(x64, name, actions, settings):
    # Unclipped, the optimiser's moments and `gradient_norm` show any factor in the gradient.
    agent, state = small_agent(actions, name=name, max_gradient_norm=0.0, **settings)
    inputs = jax.device_get((state, uneven_trajectory(agent, moved(state, 1, 0.1))))

    def update(state, trajectory, axis_name=None):
        return agent.update(state, trajectory, KEY, axis_name)

    expected = jax.jit(update)(*inputs)
    assert expected[1]["gradient_norm"] > 0
    on_two = sharded("shard_map", 2, update, Trajectory.env_axes()).lower(*inputs).compile()
    # All of DQN's all-reduces are inside its one loop over minibatches.
    assert racing_all_reduces(on_two.as_text(), at_least=1 if name == "dqn" else 2) == []
    for program in (on_two, sharded("pmap", 4, update, Trajectory.env_axes())):
        assert_close(program(*inputs), expected, FLOAT64)


def racing_all_reduces(hlo, at_least=3):
    """Pairs of top-level instructions that communicate, where neither needs the other's result."""
    needs, communicating = {}, []
    for line in hlo[hlo.index("\nENTRY") :].splitlines():
        if match := re.match(r"\s+(?:ROOT )?(%\S+) = (.*)", line):
            name, operands = match[1], set(re.findall(r"%[\w.-]+", match[2])) & needs.keys()
            needs[name] = operands.union(*(needs[operand] for operand in operands))
            body = re.search(r"body=(%[\w.-]+)", line)
            text = hlo.partition(f"\n{body[1]} ")[2].partition("\n}")[0] if body else line
            if re.search(r" all-reduce(-start)?\(", text):
                communicating.append(name)
    assert len(communicating) >= at_least
    return [pair for pair in itertools.pairwise(communicating) if pair[0] not in needs[pair[1]]]


def all_reduces(hlo):
    """The shape and origin of each all-reduce in compiled HLO."""
    return re.findall(r'= (\S+) all-reduce(?:-start)?\(.*op_name="([^"]*)"', hlo)


@pytest.mark.parametrize("chunk_size", [0, 5])
def test_each_cg_step_line_search_trial_and_critic_step_is_one_all_reduce(chunk_size):
    agent, state = small_agent(chunk_size=chunk_size)

    def update(state, trajectory, axis_name):
        return agent.update(state, trajectory, KEY, axis_name)

    program = sharded("shard_map", 4, update, Trajectory.env_axes())
    hlo = (
        program.lower(*jax.device_get((state, uneven_trajectory(agent, state)))).compile().as_text()
    )
    found = all_reduces(hlo)
    assert racing_all_reduces(hlo) == []
    assert not re.search(r"all-gather|all-to-all|collective-permute|reduce-scatter", hlo)
    size = sum(leaf.size for leaf in jax.tree.leaves(state.params["policy"]))
    ((shape, origin),) = [entry for entry in found if "/cg/" in entry[1]]
    assert shape.startswith(f"f32[{size + 1}]"), "the product and the row count, as one vector"
    assert origin.count("while/body") == 1, "in CG's loop, and not in the loop over chunks"
    for phase in ("/line_search/while/body", "/critic/while/body"):
        (origin,) = [origin for _, origin in found if phase in origin]
        assert origin.count("while/body") == 1


def test_the_mujoco_presets_program_has_five_all_reduces_and_two_of_them_in_loops():
    """With 5 CG steps, one round of the line search and the run's counts, that makes 10."""
    preset = resolve({"env": "CartPole-v1"}, preset="mujoco").agent
    names = ("preconditioner", "critic_method", "lengths_at_once", "cg_steps")
    agent, state = small_agent(**{name: getattr(preset, name) for name in names})

    def update(state, trajectory, axis_name):
        return agent.update(state, trajectory, KEY, axis_name)

    program = sharded("shard_map", 2, update, Trajectory.env_axes())
    inputs = jax.device_get((state, uneven_trajectory(agent, state)))
    origins = [origin for _, origin in all_reduces(program.lower(*inputs).compile().as_text())]
    phases = [re.search("advantages|gradient|cg|line_search|$", origin)[0] for origin in origins]
    assert sorted(phases) == ["", "advantages", "cg", "gradient", "line_search"]  # "": normalisers.
    assert sum(origin.count("while/body") for origin in origins) == 2 and preset.cg_steps == 5
