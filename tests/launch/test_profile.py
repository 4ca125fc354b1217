import jax
import jax.numpy as jnp
import pytest
from running import learn

from shoal.envs import EnvConfig
from shoal.launch import split
from shoal.launch.mesh import make_mesh
from shoal.launch.profiling import stopwatch
from shoal.launch.stages import ALL, first_stages


def test_a_program_runs_only_its_first_stages_and_with_all_is_unchanged():
    ran, names = [], []

    def function(x):
        x = x + 1
        for name in ("first", "second"):
            with jax.named_scope(name), jax.named_scope("inner"):
                jax.debug.callback(lambda name=name: ran.append(name))
                x = 2 * x
            x = jax.grad(lambda y: y**2)(x)
        return {"x": x, "constant": 3}

    @jax.jit
    def staged(x, count):
        result, names[:] = first_stages(lambda: function(x), count)
        return result

    for count, stages, x in ((0, [], 0), (1, ["first"], 0), (ALL, ["first", "second"], 32)):
        ran.clear()
        assert staged(1.0, count) == {"x": x, "constant": 3 * bool(x)}
        jax.effects_barrier()
        assert sorted(ran) == stages
    assert names == ["first", "second"]
    assert first_stages(lambda: jnp.ones(()) + 1, ALL)[1] == ["update"]


def test_stages_are_differences_of_runs_and_all_reduces_are_taken_out_of_them(monkeypatch):
    seconds, counts = [1.0, 5.0, 3.0, 10.0], [0, 1, 1, 4]  # The second run was disturbed.
    monkeypatch.setattr(split, "timed", lambda up_to, count: (up_to(count), seconds[count]))
    monkeypatch.setattr(split, "all_reduce_timer", lambda mesh, size: lambda count: count / size)
    parts = split.Split(make_mesh(1))
    parts.measure(
        [*"abcd"], lambda n: {"all_reduces": counts[n], "all_reduce_bytes": 2 * counts[n]}
    )
    assert parts.of(20) == {"a": 2, "b": 3, "c": 0, "d": 11, "communication": 4}


def test_a_stopwatch_charges_each_span_to_its_phase(monkeypatch):
    clock = iter([0, 1, 3, 7, 15, 31, 31])
    monkeypatch.setattr(stopwatch, "time", type("Clock", (), {"perf_counter": clock.__next__}))
    watch = stopwatch.Stopwatch()
    for phase in ("a", "b", None, "a"):
        watch.switch(phase)
    assert watch.drain() == {"a": 9, "b": 2}
    assert watch.finish() == {"a": 16}


def test_carving_keeps_the_total_and_takes_no_more_than_there_is():
    profile = {"a": 6.0, "b": 2.0, "c": 1.0}
    assert stopwatch.carve(profile, "c", 4, "ab") == {"a": 3, "b": 1, "c": 5}
    assert stopwatch.carve(profile, "d", 99, "b") == {"a": 6, "b": 0, "c": 1, "d": 2}


@pytest.mark.parametrize("backend", ["gymnax", "gymnasium"])
def test_every_phase_of_trpo_is_timed(backend):
    _, (iteration,) = learn(EnvConfig("CartPole-v1", backend), 1, devices=2)
    update = {"advantages", "gradient", "cg", "line_search", "critic", "communication"}
    assert update | {"environment", "inference", "logging", "profiling"} <= iteration.profile.keys()
    assert min(iteration.profile.values()) >= 0
