"""Turning findings into what scale.json holds."""

import dataclasses
import functools
import statistics
from typing import Any

from ...configs import RunConfig, from_settings, to_settings
from ..experiment import Experiment
from .advice import advise, diagnose
from .forecast import COUNTS, forecast, typical
from .measuring.campaign import Findings
from .measuring.machine import Machine
from .measuring.plan import (
    BASE,
    Trial,
    as_given,
    base_settings,
    count_given,
    models_the_default,
    same_as,
)
from .measuring.trials import Sample
from .model import Asynchronous, Setup, Synchronous, seconds_by_phase
from .options import Options
from .pairing import without_drift
from .to_score import Asked, to_score, widths

FORMAT = 1


def make_report(
    experiment: Experiment, asked: Asked, machine: Machine, found: Findings, options: Options
) -> dict[str, Any]:
    timed, found = found.samples, dataclasses.replace(found, samples=without_drift(found.samples))
    config, base = experiment.config, typical(found.samples[BASE])
    noise_scale = options.noise_scale or _noise_scale(found)
    setup = _setup(experiment, machine, found, options)
    fit = Asynchronous.fit if config.schedule == "hogwild" else Synchronous.fit
    report = {
        "format": FORMAT,
        "config": to_settings(config),
        "machine": machine._asdict() | {"description": machine.describe()},
        "trials": [
            _row(trial, samples, base) | {"as_timed": [s.steps_per_second for s in timed[trial]]}
            for trial, samples in found.samples.items()
        ],
        "skipped": [trial.name | {"why": why} for trial, why in found.skipped.items()],
        "links": {name: link._asdict() for name, link in (setup.links if setup else {}).items()},
        "batch": base.steps,
        "noise_scale": noise_scale,
        "noise_scale_given": bool(options.noise_scale),
        "forecast": None,
        "to_score": None,
        "own": _own(config, machine, found, options, setup),
    }
    if setup:
        tried = widths(config, asked, noise_scale)
        model = fit({trial: typical(each) for trial, each in found.samples.items()}, setup)
        report["forecast"] = forecast(fit, found.samples, setup, tried)
        report["to_score"] = {"seconds_on_one_core": config.steps / base.steps_per_second}
        report["to_score"] |= to_score(model, tried, COUNTS, config, asked)
    report["bottleneck"] = diagnose(report)
    return report | {"advice": advise(report)}


def _shares(phases: dict[str, float]) -> dict[str, float]:
    ranked = sorted(phases.items(), key=lambda item: -item[1])
    return {name: seconds / sum(phases.values()) for name, seconds in ranked}


def _row(trial: Trial, samples: list[Sample], base: Sample) -> dict[str, Any]:
    middle = typical(samples)
    return trial.name | {
        "steps_per_second": middle.steps_per_second,
        "repeats": [sample.steps_per_second for sample in samples],
        "speedup": middle.steps_per_second / base.steps_per_second,
        "shares": _shares(middle.phases),
        "update_seconds": middle.steps / middle.steps_per_second,
        "busy_cores": middle.busy_cores,
        "all_reduces": middle.all_reduces,
        "gradient_age": middle.gradient_age,
    }


def _noise_scale(found: Findings) -> float | None:
    samples = [sample for repeats in found.samples.values() for sample in repeats if sample.noise]
    signal = sum(sample.signal for sample in samples)
    return sum(sample.noise for sample in samples) / signal if signal > 0 else None


def _setup(
    experiment: Experiment, machine: Machine, found: Findings, options: Options
) -> Setup | None:
    """None if the budget ran out before the trials that a model needs."""
    config = experiment.config
    sizes = config.env.num_envs, options.machine_cores or len(machine.cores)
    if config.schedule == "hogwild":
        return Setup(*sizes, {}, 0, 0, options.fit_up_to)
    counted = [
        sample for repeats in found.samples.values() for sample in repeats if sample.all_reduces
    ]
    least = any(t.kind == "shard" and t.batch == 1 / sizes[0] for t in found.samples)
    if len(found.links) < 2 or not (least or sizes[0] == 1) or not counted:
        return None
    local = found.links["processes"]
    network = local._replace(
        latency=options.latency or local.latency,
        bandwidth=options.bandwidth or local.bandwidth,
        algorithm=options.all_reduce,
    )
    traffic = (
        statistics.median(getattr(sample, name) for sample in counted)
        for name in ("all_reduces", "all_reduce_bytes")
    )
    links = found.links | {"network": network}
    compiled = experiment.traceable and not machine.accelerators
    python_steps = experiment.hosted and not compiled
    setup = Setup(*sizes, links, *traffic, fit_up_to=options.fit_up_to, python_steps=python_steps)
    if not models_the_default(experiment, machine):
        return setup
    unplaced = experiment._replace(config=from_settings(base_settings(config)))
    return setup._replace(chosen_shards=functools.cache(unplaced.chosen_shards))


def _own(
    config: RunConfig, machine: Machine, found: Findings, options: Options, setup: Setup | None
) -> dict[str, Any]:
    """Where the time goes at the config's own placement: as measured, or else as forecast.

    If its trial was not run, the base trial stands in.
    """
    count, wanted = count_given(config, machine), as_given(config, machine)
    trial = wanted and same_as(wanted, list(found.samples))
    elsewhere = config.processes > 1 and (options.latency or options.bandwidth or not wanted)
    if not (elsewhere and setup):
        missed, trial = count if wanted and not trial else None, trial or BASE
        row = _row(trial, found.samples[trial], typical(found.samples[BASE]))
        return row | {"measured": True, "count_not_run": missed}
    points = {trial: typical(samples) for trial, samples in found.samples.items()}
    model, base = Synchronous.fit(points, setup), seconds_by_phase(points[BASE])
    terms = model.terms(count, 1 / count, "network")
    shrunk = (terms["work"] + terms["fixed costs"] + terms["contention"]) / sum(base.values())
    phases = {name: seconds * shrunk for name, seconds in base.items()}
    phases |= {"communication": terms["communication"], "waiting": terms["stragglers"]}
    flags = f"--processes={config.processes}"
    return {"count": count, "flags": flags, "shares": _shares(phases), "measured": False}
