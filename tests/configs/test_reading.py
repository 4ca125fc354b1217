import json

import pytest

from shoal.configs import resolve, schema, to_yaml
from shoal.configs.preset_files import describe_presets
from shoal.configs.resuming import amend, read_saved
from shoal.envs import InputError
from shoal.experiments.cli.flags import parse_flags

PLAIN = """\
steps: 200000
env:
  name: CartPole-v1
agent:
  max_kl: 0.002
network:
  hidden: [8, 8]
"""


def read(tmp_path, text, **settings):
    path = tmp_path / "config.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return resolve(settings, path)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        f"---\n# a comment\n{PLAIN}eval:\n",
        *[
            PLAIN.replace("200000", n)
            for n in ("200k", "0.2M", "2e5", "200_000", "200,000", "'200000'", "0200000")
        ],
        *[PLAIN.replace("0.002", n) for n in ("2e-3", "2.0E-03", ".002")],
        *[PLAIN.replace("[8, 8]", n) for n in ("8,8", "8 8", "(8, 8)", "\n  - 8\n  - 8")],
        "steps: 200k\nenv: CartPole-v1\nagent: trpo\nagent.max_kl: 0.002\nnetwork.hidden: [8, 8]",
        '{"steps": 2e5, "env": "CartPole-v1", "agent": {"max_kl": 2e-3},'
        ' "network": {"hidden": [8, 8]}}',
    ],
)
def test_other_ordinary_spellings_read_the_same(tmp_path, text):
    config = read(tmp_path, text)
    assert (config.steps, config.agent.max_kl, config.network.hidden) == (200_000, 0.002, (8, 8))
    assert config == read(tmp_path, PLAIN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace(" ", "\u00a0"), "line 2"),
        (PLAIN + "steps: 5\n", "line 8: steps is set twice"),
        (PLAIN + "agent.max_kl: 1\n", "agent.max_kl is set twice"),
        (PLAIN + "max_kl: 1\n", "Did you mean 'agent.max_kl'"),
        (PLAIN.replace("  max", "\tmax"), "line 5.*Indent with spaces"),
        (PLAIN.replace("0.002", "0,002"), "must be a number"),
        (PLAIN.replace("0.002", ".nan"), "must be a number"),
        (PLAIN.replace("0.002", ""), "has no value"),
        (PLAIN.replace("0.002", "[1, 2]"), "one value, not a list"),
        (PLAIN.replace("200000", "2.5"), "whole number"),
        (PLAIN.replace("200000", "1e999"), "at most"),
        (PLAIN.replace("0.002", "!!python/object/apply:os.getpid []"), "not a list"),
        ("- a\n- b\n", "name: value"),
        (PLAIN + "---\n" + PLAIN, "one set"),
        ("a: " + "[" * 5000, "nests over 8"),
        ("a: &a [*a]", "recursive"),
        ("#" * 70_000, "over 64 KiB"),
        (b"\x80\x03pickle", "not UTF-8"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_broken_file_is_named_with_its_fault(tmp_path, text, message):
    with pytest.raises(InputError, match=f"config.yaml.*{message}"):
        read(tmp_path, text)


def test_later_layers_win(tmp_path):
    assert resolve({"env": "Pendulum-v1"}, preset="none").agent.gamma == 0.99
    assert resolve({"env": "Pendulum-v1"}).agent.gamma < 0.99
    text = "env: Pendulum-v1\nagent: {gamma: 0.5}"
    assert read(tmp_path, text).agent.gamma == 0.5
    assert read(tmp_path, text, agent={"gamma": 0.25}).agent.gamma == 0.25


def test_presets_go_by_task_then_by_kind():
    tasks = {"Pendulum-v1": "Pendulum", "Acrobot-v1": "classic", "Hopper-v5": "mujoco"}
    assert {task: resolve({"env": task}).preset for task in tasks} == tasks
    for config in (resolve({"env": "Pong-v5"}), resolve({"env": "Breakout-v5"})):
        assert (config.env.frame_size, config.network.torso) == (84, "nature_cnn")


@pytest.mark.parametrize("preset", describe_presets("trpo"))
def test_every_preset_is_valid_and_survives_being_saved(tmp_path, preset):
    config = resolve({"env": "Pong-v5", "devices": 4}, preset=preset)
    assert config.agent.rollout_length % config.agent.critic_minibatches == 0
    assert config.env.num_envs >= 8
    assert read(tmp_path, to_yaml(config)) == read_saved(tmp_path / "config.yaml") == config


@pytest.mark.parametrize(
    ("name", "backend"),
    [("CartPole-v1", "gymnax"), ("Hopper-v5", "envpool"), ("probes:Aim-v0", "gymnasium")],
)
def test_the_back_end_that_was_found_is_recorded(name, backend):
    assert resolve({"env": name}).env.backend == backend


def test_a_resumed_run_may_change_where_it_runs_but_not_what_it_learns():
    saved = resolve({"env": "CartPole-v1"})
    assert amend(saved, {"steps": "1M", "devices": "2", "seed": "0"}).steps == 10**6
    with pytest.raises(InputError, match="seed is 0 in this run"):
        amend(saved, {"seed": "1"})


KEYWORDS = {"size": 5, "rate": 1e-3, "slippery": False, "code": "1e-3", "map": ["SF", {"a": None}]}


@pytest.mark.parametrize(
    "text",
    [
        "env:\n  kwargs:\n    size: 5\n    rate: 1e-3\n    slippery: no\n    code: '1e-3'\n"
        "    map:\n    - SF\n    - a:\n",
        "env.kwargs: {size: 05, rate: .001, slippery: False, code: '1e-3', map: [SF, {a: None}]}",
        json.dumps({"env": {"kwargs": KEYWORDS}}),
    ],
)
def test_keywords_keep_their_types_from_any_source_and_when_saved(tmp_path, text):
    config = read(tmp_path, text, env="CartPole-v1")
    assert json.dumps(config.env.kwargs, sort_keys=True) == json.dumps(KEYWORDS, sort_keys=True)
    assert config == resolve({"env": {"name": "CartPole-v1", "kwargs": KEYWORDS}})
    assert read(tmp_path, to_yaml(config)) == config
    flags = ["--env.kwargs.size", "5", "--env.kwargs.rate=1e-3", "--env.kwargs.slippery=false"]
    flags += ["--env.kwargs={code: '1e-3', map: [SF, {a: null}]}", "--env.name=CartPole-v1"]
    assert resolve(parse_flags("train", schema(), flags)[0]) == config


def test_a_keyword_that_aliases_blow_up_is_refused(tmp_path):
    lines = [f"env.kwargs.k{n}: &k{n} [{f'*k{n - 1}, ' * 50}]" for n in range(1, 5)]
    with pytest.raises(InputError, match="over 10,000 values"):
        read(tmp_path, "\n".join(["env.kwargs.k0: &k0 [1]", *lines]))


def test_text_that_json_has_escaped_reads_the_same(tmp_path):
    path = tmp_path / "a.json"
    path.write_text(
        json.dumps({"env": {"name": "CartPole-v1", "kwargs": {"goal": "é \U0001f3c1"}}})
    )
    assert resolve({}, config=path).env.kwargs["goal"] == "é \U0001f3c1"
