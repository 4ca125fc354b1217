"""A cached trace is used only for the same program, and gives the same result."""

import jax
import jax.numpy as jnp
import pytest
from running import SMALL

from shoal import train
from shoal.launch.machine import TRACE_VARIABLE
from shoal.launch.machine.trace_cache import with_cached_trace


@pytest.fixture
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv(TRACE_VARIABLE, "1")
    return lambda: list(tmp_path.glob("shoal/*-trace"))


def is_traced(description="a", size=2):
    calls = []

    def function(state, factor):
        calls.append(None)
        return {"x": factor * state["x"]}, {"total": state["x"].sum()}

    state, results = jax.jit(with_cached_trace(function, description))({"x": jnp.ones(size)}, 3.0)
    assert state["x"].tolist() == [3] * size and results == {"total": size}
    return bool(calls)


def test_a_function_is_traced_again_only_if_something_differs(entries, monkeypatch):
    is_traced("first")  # This imports more of JAX, whose files are part of an entry's name.
    assert is_traced() and not is_traced()
    assert is_traced("b") and is_traced(size=3)
    with jax.default_matmul_precision("highest"):
        assert is_traced()
    assert is_traced(None) and is_traced(None)
    monkeypatch.delenv(TRACE_VARIABLE)
    assert is_traced()


@pytest.mark.parametrize("kept", [0, 5, 200])
def test_an_entry_that_was_cut_short_is_made_again(entries, kept):
    is_traced(), is_traced()
    for entry in entries():
        entry.write_bytes(entry.read_bytes()[:kept])
    assert is_traced() and not is_traced()


@pytest.mark.parametrize("devices", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_a_run_is_the_same_with_its_trace_cached(entries, tmp_path, monkeypatch, devices):
    def result(name, **more):
        settings = SMALL | {"env": "CartPole-v1", "steps": 300, "devices": devices} | more
        return train(out=tmp_path / name, quiet=True, **settings).summary["params_sha256"]

    if devices > jax.device_count():
        pytest.skip("needs two devices, and this machine has one accelerator")
    first = result("first")
    assert len(entries()) == 1 and result("again") == first
    assert result("other", **{"env.kwargs.gravity": 1.0}) != first
    monkeypatch.delenv(TRACE_VARIABLE)
    assert result("plain") == first


def test_a_run_that_is_extended_needs_no_new_program_but_its_repeat_does(entries, tmp_path):
    run, settings = tmp_path / "run", SMALL | {"env": "CartPole-v1", "agent.kl_decay": 0.9}
    train(out=run, quiet=True, **settings | {"steps": 300})
    extended = train(resume=run, steps=900, quiet=True).summary
    assert extended["steps"] >= 900 and len(entries()) == 1
    repeat = train(config=run / "config.yaml", out=tmp_path / "repeat", quiet=True).summary
    assert repeat["params_sha256"] == extended["params_sha256"] and len(entries()) == 2


def test_a_users_network_is_never_cached(entries, tmp_path):
    settings = SMALL | {"env": "CartPole-v1", "steps": 64, "network.module": "flax.linen:Dense"}
    train(out=tmp_path / "run", quiet=True, **settings, **{"network.kwargs.features": 4})
    assert not entries()


def test_an_edit_to_the_data_that_an_environment_reads_is_noticed(entries, tmp_path, monkeypatch):
    """As when a robot's model file is edited, no setting and no Python file has changed."""
    from gymnax.environments.classic_control import cartpole

    def result(name):
        settings = SMALL | {"env": "CartPole-v1", "steps": 300}
        return train(out=tmp_path / name, quiet=True, **settings).summary["params_sha256"]

    first = result("first")
    monkeypatch.setattr(cartpole.CartPole, "default_params", cartpole.EnvParams(gravity=1.0))
    assert result("edited") != first and len(entries()) == 2
