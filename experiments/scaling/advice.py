"""Naming the bottleneck, and saying what to try, from a report's figures."""

from collections.abc import Iterator
from typing import Any

from ...configs import find_algorithm

Report = dict[str, Any]

_GROUPS = {
    "environment": "environment",
    "inference": "inference",
    "rollout": "rollout",
    "communication": "communication",
    "waiting": "waiting",
    "transfer": "overhead",
    "logging": "overhead",
}
"""Any other phase is part of the update."""
_WORTH_IT = 1.1  # The least speed-up that is advised.
_BUSY = 0.8  # Of a core. Workers that use so much cannot gain by sharing one.
_REMEDIES = {
    "environment": "A quicker update would gain little; step more environments at once.",
    "inference": "Each step calls the policy once, so give it more environments for each call "
    "(--env.num_envs), or shrink --network.hidden.",
    "rollout": "Step more environments at once (--env.num_envs), or shrink --network.hidden.",
    "communication": "Use fewer --processes, a larger batch, or fewer all-reduces "
    "(TRPO has --preset=cluster).",
    "waiting": "Shards wait for the slowest, or for a core. Longer rollouts even them out "
    "(--agent.rollout_length).",
    "overhead": "Updates are too small for what each costs to start and log. Raise "
    "--agent.rollout_length or --log_every.",
}


def group_of(phase: str) -> str:
    return _GROUPS.get(phase, "update")


def diagnose(report: Report) -> dict[str, Any]:
    """What most holds back the config as it was given, and its share of the time."""
    own, cores = report["own"], len(report["machine"]["cores"])
    crowded = own["measured"] and own["count"] > cores
    if crowded and own["speedup"] < _WORTH_IT * _best_uncrowded(report)["speedup"]:
        return {"name": "too many workers", "share": 1 - cores / own["count"]}
    if (count := own.get("count_not_run") or 0) > cores and own["busy_cores"] > _BUSY:
        return {"name": "too many workers", "share": 1 - cores / count}
    shares: dict[str, float] = {}
    for phase, share in own["shares"].items():
        shares[group_of(phase)] = shares.get(group_of(phase), 0) + share
    name = max(shares, key=shares.__getitem__)
    return {"name": name, "share": shares[name]}


def advise(report: Report) -> list[str]:
    return [_bottleneck(report), *_flags(report), *_outlook(report), *_to_score(report)]


def _same_batch(report: Report) -> list[dict[str, Any]]:
    return [t for t in report["trials"] if t["batch"] == 1 and t["kind"] != "noise"]


def _best_uncrowded(report: Report) -> dict[str, Any]:
    fewer = (trial for trial in _same_batch(report) if trial["count"] <= trial["cores"])
    return max(fewer, key=lambda trial: trial["speedup"])


def _bottleneck(report: Report) -> str:
    own, (name, share) = report["own"], report["bottleneck"].values()
    if name == "too many workers":
        missed = own["count_not_run"]
        why = "one alone keeps a core busy" if missed else "gain nothing over fewer"
        return (
            f"The bottleneck is too many workers: {missed or own['count']} share "
            f"{len(report['machine']['cores'])} core(s), and {why}. "
            f"Use {_best_uncrowded(report)['flags'] or 'one'}."
        )
    where = f"on {own['cores']} core(s)" if own["measured"] else "by the forecast"
    where += f" with {own['flags']}" if own["flags"] else ""
    the = "the " * (name in ("environment", "rollout", "update"))
    text = f"The bottleneck is {the}{name}: {share:.0%} of the time {where}"
    if name != "update":
        idle = name == "environment" and own["measured"] and own["busy_cores"] < own["cores"] / 2
        waits = " Its steps mostly wait, so that needs no more cores." * idle
        return f"{text}. {_REMEDIES[name]}{waits}"
    phase = next(phase for phase in own["shares"] if group_of(phase) == "update")
    cheaper = find_algorithm(report["config"]["agent.name"]).cheaper
    lower = f", or a lower {cheaper[phase]}" if phase in cheaper else ""
    return (
        f"{text}, most of all its {phase.replace('_', ' ')} phase ({own['shares'][phase]:.0%}). "
        "Spreading rollouts alone cannot help that; "
        f"try a smaller network (--network.hidden){lower}."
    )


def _flags(report: Report) -> Iterator[str]:
    own = report["own"] if report["own"]["measured"] else report["trials"][0]
    best = max(_same_batch(report), key=lambda trial: trial["speedup"])
    if (gain := best["speedup"] / own["speedup"]) >= _WORTH_IT:
        flags = best["flags"] or "leaving out --devices, --processes, --workers and --actors.count"
        yield f"Try {flags}, on {best['cores']} core(s): {gain:.2f}x as fast{_doubt(best, own)}."
    elif len(_same_batch(report)) > 1:
        yield "No other placement that was tried here is 10% faster."
    larger = [trial for trial in report["trials"] if trial["batch"] > 1]
    wider = max(larger, key=lambda trial: trial["speedup"], default=best)
    if wider["speedup"] >= _WORTH_IT * best["speedup"]:
        yield (
            f"{wider['flags']} is {wider['speedup'] / own['speedup']:.2f}x as fast"
            f"{_doubt(wider, own)}. Its batch is {wider['batch']:g} times as large, so check "
            "that it learns as well."
        )


def _doubt(trial: dict[str, Any], other: dict[str, Any]) -> str:
    if min(len(trial["repeats"]), len(other["repeats"])) < 2:
        return ", in one run"
    return ", though the repeats overlap" * (min(trial["repeats"]) <= max(other["repeats"]))


def _outlook(report: Report) -> Iterator[str]:
    if not (forecast := report["forecast"]):
        if report["machine"]["accelerators"] == 1:
            yield (
                "There is no forecast, as it needs all-reduces between two accelerators to time. "
                "For one of scaling over CPU cores, set JAX_PLATFORMS=cpu."
            )
        else:
            yield "The trials that a forecast needs did not all end. Raise --budget."
        return
    both, alone = (forecast["curves"][key] for key in ("rollouts_and_update", "rollouts_only"))
    peak, last = max(both["speedup"]), forecast["limits"][-1]
    bend = f"the knee is at {both['knee']} core(s)" if both["knee"] else "there is no knee"
    cause = f"At {last['cores']:,} cores the limit is {last['fixed_batch']}"
    if "growing_batch" in last:
        grown = forecast["curves"]["growing_batch"]["speedup"][-1]
        cause += (
            f"; a batch that grows with them gives {grown:,.1f}x, "
            f"limited by {last['growing_batch']}"
        )
    else:
        cause += f", gradients are {last['gradient_age']:,} updates old, and all need one machine"
    yield (
        f"Forecast: {bend}, and the best speed-up over one core is {peak:,.1f}x, against "
        f"{max(alone['speedup']):,.1f}x from parallel rollouts alone if communication were "
        f"free. {cause}."
    )


def _to_score(report: Report) -> Iterator[str]:
    if not (plan := report["to_score"]):
        return
    forecast, alone = report["forecast"], plan["seconds_on_one_core"]
    speedups, machine = forecast["curves"]["time_to_score"]["speedup"], plan["machine"]
    most = max(speedups)
    cores = next(n for n, s in zip(forecast["cores"], speedups, strict=True) if s >= 0.9 * most)
    if scale := report["noise_scale"]:
        source = "" if report["noise_scale_given"] else " in the first updates (it tends to rise)"
        yield (
            f"The gradient noise scale is {scale:,.0f} steps{source}, and the batch "
            f"{report['batch']:,.0f}."
        )
    yield (
        f"The score that this config reaches in its {report['config']['steps']:,} steps takes "
        f"{alone:,.0f} s on one core, and is forecast to take {alone / most:,.1f} s at best. "
        f"{cores:,} core(s) give 90% of that speed. Start-up and evaluations come on top."
    )
    yield (
        f"On a machine of {machine['cores']:,} core(s) it is forecast to take "
        f"{alone / machine['speedup']:,.1f} s, with: {machine['command']}"
    )
