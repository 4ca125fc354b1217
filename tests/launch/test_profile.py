import jax
import jax.numpy as jnp
import pytest
from running import SMALL, learn

from shoal.agents import Agent
from shoal.configs import resolve
from shoal.envs import EnvConfig
from shoal.experiments import train
from shoal.experiments.runs.record import Record
from shoal.experiments.training.pacing import Pacing
from shoal.launch import Layout, make_mesh
from shoal.launch.profiling import phases, stopwatch


def test_each_scope_is_timed_alone_on_what_the_one_before_gave(monkeypatch):
    # Each program's first call is slow, and must not count.
    results, seconds = [], iter([50.0, 1.0, 50.0, 3.0, 1.0, 3.0])

    def function(x):
        x = x + 1
        for name in ("first", "second"):
            with jax.named_scope(name), jax.named_scope("inner"):
                x = 2 * x
            x = jax.grad(lambda y: (y**2).sum())(x)
        return jax.lax.psum(x, "shards")

    def timed(program, inputs):
        results.append(program(inputs))
        return results[-1], next(seconds)

    monkeypatch.setattr(phases, "timed", timed)
    monkeypatch.setattr(phases, "all_reduce_timer", lambda mesh, size: lambda count: count / size)
    layout = Layout(make_mesh(2))
    timer = phases.PhaseTimer(Agent(None, None, None), layout, "whole")
    assert timer.divide(8) == {"whole": 8}
    traffic = {"all_reduces": 1, "all_reduce_bytes": 2}
    for _ in range(2):
        timer.measure(function, (layout.place([jnp.array([1.0, 2.0])], 0),), (0,), traffic, size=0)
        assert timer.divide(8) == {"first": 2, "second": 5, "communication": 1}
    assert [each[0].ravel().tolist() for each in results[-2:]] == [[8, 12], [80, 80]]


def test_a_whole_program_is_warmed_up_once_however_often_it_is_timed(monkeypatch):
    seconds = iter([50.0, 1.0, 2.0, 50.0, 5.0])
    monkeypatch.setattr(phases, "timed", lambda program, x: (program(x), next(seconds)))
    timer = phases.PhaseTimer(Agent(None, None, None), Layout(make_mesh(1)), "whole")
    assert [timer.measure_whole("transfer", abs, x) for x in (-1, -2)] == [1, 2]
    assert timer.measure_whole("other", round, 0.7) == 1
    assert timer.divide(8) == {"transfer": 3, "other": 5}


@pytest.mark.parametrize(
    ("mode", "steps", "due"),
    [
        ("auto", 10**6, False),
        ("auto", 10**7, True),
        ("always", 2000, True),
        ("never", 10**9, False),
    ],
)
def test_phases_are_timed_once_the_run_is_seen_to_be_long_enough(mode, steps, due):
    pacing = Pacing(resolve({"env": "CartPole-v1", "steps": steps, "time_phases": mode}))
    record = Record(steps=6000, training_seconds=6)
    pacing.spanned(pacing.plan(Record(), False)._replace(time_phases=False), 1, 6, {})
    assert pacing.plan(record, False).time_phases == due


@pytest.mark.slow
def test_timing_the_phases_and_tracing_change_no_result(tmp_path):
    settings = SMALL | {"env": "CartPole-v1", "steps": 500, "quiet": True}
    plain, profiled = (train(out=tmp_path / f"{p}", profile=p, **settings) for p in (False, True))
    assert plain.summary["params_sha256"] == profiled.summary["params_sha256"]
    assert "cg" in profiled.summary["phase_seconds"].keys() - plain.summary["phase_seconds"]
    assert plain.metrics[0]["rollout_seconds"] is None and profiled.metrics[0]["rollout_seconds"]
    assert list((profiled.folder / "trace").rglob("*.trace.json.gz"))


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
    _, (iteration,) = learn(EnvConfig("CartPole-v1", backend), 1, devices=2, time_phases=True)
    update = {"advantages", "gradient", "cg", "line_search", "critic", "communication"}
    assert update | {"environment", "inference", "logging", "profiling"} <= iteration.profile.keys()
    assert min(iteration.profile.values()) >= 0
