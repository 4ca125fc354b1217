"""The buffer against a plain list of the steps that it was given."""

import functools
from typing import NamedTuple

import jax
import numpy as np
import pytest
from batches import KEY, small_agent
from hypothesis import given
from hypothesis import strategies as st
from running import play

from shoal.agents import Agent, Replay
from shoal.agents.parts.transitions import Transitions
from shoal.envs import Box, EnvConfig, Trajectory, make_env
from shoal.launch.machine.memory import tree_bytes
from shoal.launch.replay.buffer import ReplayBuffer

ENVS, LENGTH, GAMMA = 2, 3, 0.9


class Step(NamedTuple):
    observation: list
    reward: float
    next_observation: list
    ending: str
    """terminated, truncated, cut (the run was resumed with new episodes), or nothing."""


@functools.cache
def state_of(length=LENGTH):
    state = small_agent(name="dqn", gamma=GAMMA)[1]
    h = jax.tree.map(np.asarray, state.hyperparameters)
    return state._replace(hyperparameters=type(h)(**vars(h) | {"rollout_length": length}))


def buffer_of(space, capacity, num_envs=ENVS, batch_size=64, **replay):
    """For an agent whose actions are integers. Tests use them to number the steps."""
    replay = Replay(capacity, 0, batch_size, 1, **replay)
    agent = Agent(None, lambda *_: (np.zeros(1, np.int32), (), ()), None, replay=replay)
    return ReplayBuffer(agent, space, num_envs)


class Script:
    """One environment that ends its episodes as it is told. Every frame is a new number."""

    def __init__(self, index, depth, steps):
        self.frame, self.depth, self.steps, self.own = 1000 * index, depth, steps, []
        self.restart()

    def restart(self):
        self.frame += self.depth
        self.stack, self.ended = list(range(self.frame - self.depth + 1, self.frame + 1)), None

    def resume(self):
        if self.own and not self.steps[self.own[-1]].ending:
            self.steps[self.own[-1]] = self.steps[self.own[-1]]._replace(ending="cut")
        self.restart()

    def row(self, event):
        """(action, reward, terminated, truncated, valid). After a `life`, the frames go on."""
        before, ended = self.stack, self.ended
        if ended in ("terminated", "truncated"):
            self.restart()
            return -1, 99.0, False, False, False
        self.frame += 1
        self.stack, self.ended = [*before[1:], self.frame], None if ended else event
        if ended:
            return -1, 99.0, False, False, False
        ending, number = "terminated" if event == "life" else event, len(self.steps)
        self.steps.append(Step(before, 1 + number % 7, self.stack, ending))
        self.own.append(number)
        return number, 1.0 + number % 7, ending == "terminated", ending == "truncated", True


def rollout(scripts, events):
    stacks, rows = [[script.stack for script in scripts]], []
    for row in events:
        rows.append([script.row(event) for script, event in zip(scripts, row, strict=True)])
        stacks.append([script.stack for script in scripts])
    fields = [np.array([[each[i] for each in row] for row in rows]) for i in range(5)]
    return Trajectory(np.array(stacks, np.float32), *fields, (), None)


@functools.cache
def programs(depth, n_step, capacity):
    buffer = buffer_of(Box((depth,), stacked=depth > 1), capacity, n_step=n_step, prioritized=True)

    def every_slot(state):
        env, slot = np.indices(state.steps.valid.shape).reshape(2, -1)
        trajectory = buffer.transitions(state, env, slot)
        return trajectory, Transitions.of(state_of(), trajectory), state.priorities.at(env, slot)

    return buffer.init(state_of(), ENVS), jax.jit(buffer.add), jax.jit(every_slot)


EVENTS = st.sampled_from(["", "", "", "", "terminated", "truncated", "life"])
ROWS = st.lists(st.tuples(*[EVENTS] * ENVS), min_size=LENGTH, max_size=LENGTH)
BEFORE = st.sampled_from(["", "", "", "", "resume", "pause"])


@pytest.mark.parametrize(("depth", "n_step", "capacity"), [(1, 1, 14), (1, 4, 22), (3, 3, 2)])
@given(rollouts=st.lists(st.tuples(BEFORE, ROWS), min_size=12, max_size=20))
def test_every_transition_and_n_step_target_is_that_of_a_plain_list(
    depth, n_step, capacity, rollouts
):
    """Each case wraps around its ring at least twice, and is checked after every rollout."""
    (state, add, every_slot), steps = programs(depth, n_step, capacity), []
    scripts, slots = [Script(i, depth, steps) for i in range(ENVS)], state.steps.valid.shape[1]
    for before, events in rollouts:
        if before == "resume":
            state = state._replace(continues=np.zeros(ENVS, bool))
            for script in scripts:
                script.resume()
        if before == "pause":  # As a run of a population does while it waits for the others.
            state = add(state, rollout([Script(9, depth, []) for _ in scripts], events), False)
        state = add(state, rollout(scripts, events), True)
        sampled, rows, priority = jax.device_get(every_slot(state))
        np.testing.assert_array_equal(priority, sampled.valid[0])
        np.testing.assert_array_equal(rows.weight, sampled.valid)

        for column in np.flatnonzero(sampled.valid[0]):
            own = scripts[column // slots].own
            window = []
            for number in own[own.index(rows.action[0, column]) :][:n_step]:
                window.append(steps[number])
                if window[-1].ending:
                    break
            reward = sum(GAMMA**ahead * step.reward for ahead, step in enumerate(window))
            discount = 0 if window[-1].ending == "terminated" else GAMMA ** len(window)
            assert rows.observation[0, column].tolist() == window[0].observation
            assert rows.next_observation[0, column].tolist() == window[-1].next_observation
            assert rows.reward[0, column] == pytest.approx(reward, rel=1e-5)
            assert rows.discount[0, column] == pytest.approx(discount, rel=1e-5)
            assert sampled.truncated[0, column] == (window[-1].ending == "truncated")

        # What it holds is the newest steps, each once. A step takes at most a stack and one slot.
        for env, script in enumerate(scripts):
            own = slice(env * slots, (env + 1) * slots)
            held = sorted(rows.action[0, own][sampled.valid[0, own]])
            assert held == script.own[len(script.own) - len(held) :]
            assert len(held) >= min(len(script.own), (slots - depth) // (2 * depth + 2))


@pytest.mark.parametrize(
    ("name", "settings", "capacity"),
    [("Breakout-v5", {"frame_size": 42}, 800), ("CartPole-v1", {"backend": "envpool"}, 2000)],
)
def test_samples_are_exactly_the_newest_steps_across_lives_and_games(name, settings, capacity):
    count, length = 600, 20
    first, steps = play(name, count, lambda step: step % 7 % 2, **settings)
    assert steps.finished.sum() > 2
    observation = np.concatenate([first[None], steps.observation])
    places = np.arange(2 * count).reshape(count, 2)
    rows = Trajectory(None, places, *steps[1:5], behaviour=(), version=None)
    space = make_env(EnvConfig(name, **settings)).observation_space
    buffer = buffer_of(space, capacity, batch_size=15 * min(capacity, 2 * count))
    state, add = empty(buffer, length), jax.jit(buffer.add)
    for start in range(0, count, length):
        part = jax.tree.map(lambda leaf, start=start: leaf[start : start + length], rows)
        state = add(state, part._replace(observation=observation[start : start + length + 1]))

    sample = jax.device_get(jax.jit(buffer.sample)(state, KEY).trajectory)
    kept = sample.valid[0]
    time, env = np.divmod(sample.action[0, kept], 2)
    np.testing.assert_array_equal(sample.observation[0, kept], observation[time, env])
    np.testing.assert_array_equal(sample.observation[1, kept], observation[time + 1, env])
    for field in ("reward", "terminated", "truncated", "valid"):
        np.testing.assert_array_equal(
            getattr(sample, field)[0, kept], getattr(rows, field)[time, env]
        )
    # Up to a tenth of the slots may hold the older frames of a new game's first stack.
    sure, possible = (
        set(places[-slots:][steps.valid[-slots:]])
        for slots in (capacity * 9 // 20, capacity // 2 + 3)
    )
    assert sure <= set(sample.action[0, kept]) <= possible


def test_an_atari_frame_is_stored_once():
    buffer = buffer_of(make_env(EnvConfig("Pong-v5")).observation_space, 10_000, num_envs=8)
    assert tree_bytes(buffer.shapes(state_of(), 8)) == pytest.approx(10_000 * 84 * 84, rel=0.01)


def empty(buffer, length):
    shapes = buffer.shapes(state_of(length), buffer.num_envs)
    return jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), shapes)


def filled(num_envs, **replay):
    """A buffer with 30 steps of each environment, whose actions number them."""
    buffer, steps = buffer_of(Box((1,)), 60 * num_envs, num_envs, **replay), []
    scripts = [Script(i, 1, steps) for i in range(num_envs)]
    trajectory = rollout(scripts, [[""] * num_envs] * 30)
    return buffer, jax.jit(buffer.add)(empty(buffer, 30), trajectory)


def on_shards(buffer, state, shards, key):
    """Each shard's sample from its own part of the state, joined."""
    each = buffer.num_envs // shards
    parts = jax.tree.map(lambda leaf: leaf.reshape(shards, each, *leaf.shape[1:]), state)
    samples = jax.device_get(
        jax.jit(jax.vmap(buffer.sample, (0, None, 0)))(parts, key, each * np.arange(shards))
    )
    return jax.tree.map(
        lambda leaf: np.concatenate(leaf, axis=1), samples.trajectory._replace(version=None)
    )


@pytest.mark.parametrize(
    ("num_envs", "batch_size"), [(12, 8), pytest.param(16, 4, marks=pytest.mark.slow)]
)
def test_uniform_draws_are_uniform_and_the_same_on_any_shards(num_envs, batch_size):
    buffer, state = filled(num_envs, batch_size=batch_size)
    whole = on_shards(buffer, state, 1, KEY)
    for shards in (2, 4):
        jax.tree.map(np.testing.assert_array_equal, on_shards(buffer, state, shards, KEY), whole)
    keys = jax.random.split(KEY, 30_000 * num_envs // batch_size)
    drawn = jax.jit(jax.vmap(buffer.sample, (None, 0)))(state, keys).trajectory
    counts = np.bincount(np.asarray(drawn.action)[drawn.valid], minlength=30 * num_envs)
    np.testing.assert_allclose(counts, 30_000 / 31, rtol=0.15)  # The newest slot has no step.


def test_priorities_give_the_papers_frequencies_and_weights_on_unequal_shards():
    """The second shard has about 20 times the priority of the first, yet draws as many rows."""
    buffer, state = filled(4, batch_size=2, prioritized=True)
    rng, (env, slot) = np.random.default_rng(0), np.indices((4, 30)).reshape(2, -1)
    priority = np.zeros(120)
    number = np.asarray(state.steps.action)[env, slot]
    priority[number] = rng.uniform(0.2, 1, 120) * np.array([1, 2, 20, 40])[env]
    given = state.priorities.set(env, slot, priority[number], np.ones(120, bool))
    state, shard = state._replace(priorities=given), np.arange(120) % 4 // 2
    one, two = (on_shards(buffer, state, shards, KEY) for shards in (1, 2))
    jax.tree.map(np.testing.assert_allclose, one, two)

    learner = state_of()._replace(progress=np.float32(0.5)).annealed()
    h = type(learner.hyperparameters)(**vars(learner.hyperparameters) | {"prioritized": True})

    def draw(key):
        return Transitions.of(learner._replace(hyperparameters=h), buffer.sample(state, key)[0])

    rows = jax.jit(jax.vmap(draw))(jax.random.split(KEY, 400_000))
    action, weight = np.ravel(rows.action), np.ravel(rows.weight).astype(float)
    totals = np.bincount(shard, priority)[shard]
    np.testing.assert_allclose(np.bincount(action) / 400_000, priority / totals, rtol=0.1)
    # One buffer of all steps would draw with the chance P, and weigh by (N P)^-beta.
    chance, beta = priority / priority.sum(), 0.4 + 0.6 * 0.5
    expected = chance * (120 * chance) ** -beta
    np.testing.assert_allclose(
        np.bincount(action, weight) / weight.sum(), expected / expected.sum(), rtol=0.1
    )
    exact = weight * (priority / totals / expected)[action]
    np.testing.assert_allclose(exact, exact[0], rtol=1e-4)


def test_an_update_sets_priorities_and_new_steps_get_the_highest():
    buffer, state = filled(2, batch_size=8, prioritized=True)
    sample = jax.device_get(jax.jit(buffer.sample)(state, KEY))
    given = np.arange(2.0, 10)[None]
    state = jax.jit(buffer.reprioritize)(state, sample, given)
    expected = np.zeros((2, 61))
    expected[:, :30] = 1
    for env, slot, value in zip(sample.env, sample.slot, given[0], strict=True):
        expected[env, slot] = value
    scripts = [Script(i, 1, []) for i in range(2)]
    state = jax.jit(buffer.add)(state, rollout(scripts, [["", ""]] * 2))
    expected[:, 30:32] = [[5], [9]]
    values = np.asarray(state.priorities.values)
    np.testing.assert_array_equal(values.reshape(2, -1)[:, :61], expected)
    np.testing.assert_array_equal(state.priorities.sums, values.sum(-1))
