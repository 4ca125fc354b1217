"""The host loop: its spans, and what crosses between the host and the device."""

import jax
import pytest
from running import SMALL, rows_of, untimed

from shoal.experiments import train
from shoal.experiments.training.pacing import Pacing
from shoal.launch.runner import MeshRunner

A2C = {key: SMALL[key] for key in SMALL if "critic" not in key} | {"agent": "a2c", "log_every": 1}
A2C |= {"env": "CartPole-v1", "quiet": True}
ADAPTIVE = SMALL | {"env": "CartPole-v1", "quiet": True, "adapt.rule": "reward"}
ADAPTIVE |= {"adapt.smallest": 40, "adapt.largest": 64, "adapt.step": 8}


def in_spans_of(monkeypatch, updates):
    """Returns a list, which gets the length of each span."""
    plan, advance, lengths = Pacing.plan, MeshRunner.advance, []

    def counted(*arguments, **options):
        spans = advance(*arguments, **options)
        lengths.append(len(spans[0].updates))
        return spans

    monkeypatch.setattr(Pacing, "plan", lambda *given: plan(*given)._replace(updates=updates))
    monkeypatch.setattr(MeshRunner, "advance", counted)
    return lengths


@pytest.mark.parametrize("settings", [A2C, pytest.param(ADAPTIVE, marks=pytest.mark.slow)])
def test_spans_of_1_7_and_100_updates_give_the_same_bits(tmp_path, settings):
    results = []
    for updates in (1, 7, 100):
        with pytest.MonkeyPatch.context() as patch:
            lengths = in_spans_of(patch, updates)
            run = train(
                out=tmp_path / f"{updates}", **settings | {"steps": 15_000, "eval.every": 7000}
            )
        assert max(lengths) == min(updates, 10 if settings is ADAPTIVE else 100)
        results.append(untimed([run.summary, *rows_of(run.folder)]))
    assert results[0] == results[1] == results[2]
    assert [row["update"] for row in results[0][1:]] == list(range(1, run.summary["updates"] + 1))


def test_transfers_and_compilations_do_not_grow_with_the_updates_in_a_span(tmp_path, monkeypatch):
    compilations, transfers = [], []

    def count_compilation(event, seconds, **_):
        compilations.extend([event] * event.endswith("jaxpr_to_mlir_module_duration"))

    def counting(move):
        def counted(tree, *arguments):
            transfers.extend(jax.tree.leaves(tree))
            return move(tree, *arguments)

        return counted

    def counts(updates, spans):
        with pytest.MonkeyPatch.context() as patch:
            lengths = in_spans_of(patch, updates)
            settings = A2C | {"env": "device_probes:Forever-device", "steps": 64 * updates * spans}
            compilations.clear(), transfers.clear()
            train(out=tmp_path / f"{len(list(tmp_path.iterdir()))}", **settings)
        assert lengths == [updates] * spans
        return len(compilations), len(transfers), sum(getattr(t, "size", 1) == 8 for t in transfers)

    counts(1, 1)  # What only a process's first run compiles.
    monkeypatch.setattr(jax, "device_get", counting(jax.device_get))
    monkeypatch.setattr(jax, "device_put", counting(jax.device_put))
    jax.monitoring.register_event_duration_secs_listener(count_compilation)
    try:
        short, long, more = counts(2, 3), counts(200, 3), counts(2, 9)
    finally:
        jax.monitoring.unregister_event_duration_listener(count_compilation)
    assert short == long and short[0] == more[0] > 0
    assert short[2] == more[2] > 0, "the hidden layer's 8 biases move only to start and to save"


def test_a_spans_program_is_given_its_state_to_reuse(tmp_path, monkeypatch):
    advance, deleted = MeshRunner.advance, []

    def watched(self, *arguments, **options):
        before = jax.tree.leaves((self.state.agent.params, self.state.actors))
        spans = advance(self, *arguments, **options)
        deleted.extend(leaf.is_deleted() for leaf in before)
        return spans

    monkeypatch.setattr(MeshRunner, "advance", watched)
    train(out=tmp_path, steps=200, **A2C)
    assert deleted and all(deleted)
