import subprocess
import sys

import jax
import numpy as np
import onnxruntime
import pytest
import scipy.stats
from running import QUICK

from shoal.envs import Box, Composite, Discrete, InputError, MultiDiscrete, map_parts
from shoal.experiments import export, load, train
from shoal.experiments.exporting import onnx_format
from shoal.experiments.runs.stored_spaces import Spaces

slow = pytest.mark.slow
CASES = {
    "mlp": {"env": "probes:Aim-v0", "agent.learning_rate": 0.3},
    "dict with a mask": {"env": "second_week:Gearbox"},
    "cnn and lstm": {"env": "probes:Locks-v0", "env.action_mask": True, "network.memory": "lstm"},
    "dqn": pytest.param({"env": "CartPole-v1", "agent": "dqn", "agent.dueling": True}, marks=slow),
    "sac": pytest.param({"env": "probes:Aim-v0", "agent": "sac"}, marks=slow),
    "gru": pytest.param(
        {"env": "CartPole-v1", "agent": "sarsa", "schedule": "sync", "network.memory": "gru"},
        marks=slow,
    ),
    "pqn with a mask and memory": pytest.param(
        {"env": "probes:Doors-v0", "agent": "pqn", "network.memory": "lstm"}, marks=slow
    ),
    "frames": pytest.param({"env": "Pong-v5", "preset": "atari", "eval.greedy": True}, marks=slow),
    "resnet": pytest.param(
        {"env": "Breakout-MinAtar", "network.torso": "resnet", "eval.greedy": True}, marks=slow
    ),
    "own network": pytest.param(
        {"env": "custom_problem:Room-v0", "network": "custom_problem:Compass"}, marks=slow
    ),
}
# Plays steps.npz through a model, in a process that cannot import JAX.
RUNTIME = """
import sys; sys.modules["jax"] = None
import numpy as np, onnxruntime
session, steps = onnxruntime.InferenceSession("p.onnx"), np.load("steps.npz")
memories = [each for each in session.get_inputs() if each.name == "carry"]
carry = {each.name: np.zeros((5, each.shape[1]), "float32") for each in memories}
played = []
for time in range(3):
    outputs = session.run(None, {name: steps[name][time] for name in steps} | carry)
    carry = {name: outputs.pop() for name in carry}
    played.append(outputs)
np.savez("actions.npz", *map(np.array, zip(*played)))
"""


def random_steps(space):
    """[time, batch, ...] observations, as the environment would give them."""
    rng = np.random.default_rng(0)

    def draw(part):
        shape = (3, 5, *part.shape)
        if not isinstance(part, Box):
            sizes = part.n if isinstance(part, Discrete) else part.nvec
            return (part.start + rng.integers(sizes, size=shape)).astype(np.int32)
        return rng.integers(256 if part.frames else 2, size=shape).astype(part.dtype)

    return map_parts(draw, space)


@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
def test_an_exported_policy_gives_loads_actions(settings, tmp_path):
    run = train(**QUICK | settings, steps=300, out=tmp_path / "run").folder
    policy, carries, expected = load(run), [None] * 5, []
    steps = random_steps(policy.observation_space)
    for time in range(3):
        rows = [jax.tree.map(lambda leaf, at=(time, row): leaf[at], steps) for row in range(5)]
        actions, carries = zip(*map(policy, rows, carries), strict=True)
        expected.append(jax.tree.map(lambda *each: np.array(each), *actions))
    expected = jax.tree.map(lambda *each: np.array(each), *expected)

    written = export(run, out=tmp_path / "p.onnx")
    names = [name for name in written.inputs if name != "carry"]
    assert ("carry" in written.inputs) == ("network.memory" in settings)
    np.savez(tmp_path / "steps.npz", **dict(zip(names, jax.tree.leaves(steps), strict=True)))
    subprocess.run([sys.executable, "-c", RUNTIME], cwd=tmp_path, check=True)
    played = np.load(tmp_path / "actions.npz").values()
    for got, want in zip(played, jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(got, want, 1e-5, 1e-5, strict=True)

    data = export(run, out=tmp_path / "p.jax").path.read_bytes()
    exported = jax.export.deserialize(bytearray(data))
    carry = [np.zeros((5, a.shape[1]), np.float32) for a in exported.in_avals[len(names) :]]
    for time in range(3):
        result = exported.call(jax.tree.map(lambda leaf, t=time: leaf[t], steps), *carry)
        action, *carry = result if carry else (result,)
        jax.tree.map(
            lambda a, b, t=time: np.testing.assert_allclose(a, b[t], 1e-5), action, expected
        )


def test_a_policy_loads_without_its_environment_and_a_bad_export_writes_nothing(
    tmp_path, monkeypatch
):
    run = train(**QUICK, env="second_week:Gearbox", steps=64, out=tmp_path / "run").folder
    code = "import sys; sys.modules |= dict.fromkeys(['second_week', 'gymnasium', 'envpool'])\n"
    code += "import shoal; policy = shoal.load('run')\n"
    code += "print(policy({'gear': 0, 'action_mask': [0, 0, 1, 1, 0, 0, 0, 0]})[0]['gear'])"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"3\n"

    with pytest.raises(InputError, match=r"\.onnx or a \.jax"):
        export(run, out=tmp_path / "policy.pt")
    monkeypatch.setattr(onnx_format, "_agrees_with_jax", lambda *_: False)
    with pytest.raises(RuntimeError, match="acts otherwise"):
        export(run, out=tmp_path / "policy.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_spaces_come_back_from_json_as_they_were():
    import json

    frames = Box((2, 3, 1), 0, 255, frames=True, stacked=True, layout="channels_last")
    observations = {3: (frames, Discrete(2, 5)), "a": MultiDiscrete([2, 3], np.array([0, 1]))}
    bounds = np.float32([-np.inf, 0.1]), np.float32([np.inf, 7])
    spaces = Spaces(
        observations, Composite({"b": Box((2,), *bounds, whole=True), "a": Discrete(4)})
    )
    read = Spaces.from_json(json.loads(json.dumps(spaces.as_json(), allow_nan=False)))
    assert not read.differences(spaces) and list(read.action_space.form) == ["b", "a"]
    assert vars(read.observation_space[3][0]) == vars(frames)
    np.testing.assert_equal(vars(read.action_space.form["b"]), vars(spaces.action_space.form["b"]))
    np.testing.assert_equal(read.observation_space["a"].start, [0, 1])


def test_keys_that_are_not_text_are_exported(tmp_path):
    run = train(**QUICK, env="traps:OddKeys", steps=200, out=tmp_path / "run").folder
    one, two, three = np.float32([[[1]], [[2]], [[3]]])
    expected = load(run)({"z.z": one[0], "a": {10: two[0], 9: (three[0],)}})[0]
    data = bytearray(export(run, out=tmp_path / "p.jax").path.read_bytes())
    action = jax.export.deserialize(data).call({"z.z": one, "a": {"10": two, "9": (three,)}})
    session = onnxruntime.InferenceSession(export(run, out=tmp_path / "p.onnx").path)
    inputs = {"observation.z.z": one, "observation.a.10": two, "observation.a.9.0": three}
    for key in (1, 2):
        np.testing.assert_allclose(action[str(key)][0], expected[key], 1e-6)
        np.testing.assert_allclose(
            session.run([f"action.{key}"], inputs)[0][0], expected[key], 1e-6
        )


def test_a_policy_that_was_scored_with_sampled_actions_is_played_and_exported_so(tmp_path):
    settings = {"env": "traps:OddKeys", "eval.greedy": False, "agent.learning_rate": 0.02}
    run, count = train(**QUICK | settings, steps=200, out=tmp_path / "run").folder, 4000
    policy, ones = load(run), np.ones((count, 1), np.float32)
    rows, keys = (
        {"z.z": ones, "a": {10: ones, 9: (ones,)}},
        jax.random.split(jax.random.PRNGKey(1), count),
    )
    oracle = jax.vmap(lambda row, key: policy(row, None, key)[0])(rows, keys)

    one = jax.tree.map(lambda leaf: leaf[0], rows)
    assert len({float(policy(one)[0][2][0]) for _ in range(9)}) > 1
    assert len({float(load(run, greedy=True)(one)[0][2][0]) for _ in range(2)}) == 1
    with pytest.raises(InputError, match="greedy=True"):
        jax.jit(policy)(one)

    data = bytearray(export(run, out=tmp_path / "p.jax").path.read_bytes())
    by_jax = jax.export.deserialize(data).call({"z.z": ones, "a": {"10": ones, "9": (ones,)}}, keys)
    np.testing.assert_allclose(by_jax["2"], oracle[2], 1e-5)
    written = export(run, out=tmp_path / "p.onnx")
    onnxruntime.set_seed(0)
    session = onnxruntime.InferenceSession(written.path)
    choice, number = session.run(None, dict.fromkeys(written.inputs, ones))
    counts = [np.bincount(each, minlength=3) for each in (choice, oracle[1])]
    np.testing.assert_allclose(*counts, atol=0.04 * count)
    assert scipy.stats.ks_2samp(number[:, 0], oracle[2][:, 0]).pvalue > 1e-3


def test_a_conversion_that_is_wrong_only_for_some_inputs_is_refused(tmp_path, monkeypatch):
    import jax2onnx

    def wrongly(function, *arguments, **options):
        return convert(lambda rows: function(rows.clip(-3, 3)), *arguments, **options)

    run = train(**QUICK, env="Pendulum-v1", steps=200, out=tmp_path / "run").folder
    convert = jax2onnx.to_onnx
    monkeypatch.setattr(jax2onnx, "to_onnx", wrongly)
    with pytest.raises(RuntimeError, match="acts otherwise"):
        export(run, out=tmp_path / "policy.onnx")
