"""The settings of `scale` itself."""

from typing import Any, Literal, NamedTuple

from ...configs import Field, parse_bandwidth, parse_seconds
from ...envs import InputError, Setting

_BUDGETS = 10, 86_400
FIELDS = {
    "budget": Field(str, "5m", Setting("The time allowed for the whole study, such as 60s.")),
    "repeats": Field(
        int, 5, Setting("The largest number of times that each trial is timed.", 1, at_most=100)
    ),
    "latency": Field(
        str,
        None,
        Setting(
            "The one-way latency between machines, such as 50us; by default, as "
            "measured on loopback."
        ),
    ),
    "bandwidth": Field(
        str,
        None,
        Setting(
            "The bandwidth between machines, such as 10Gbit; by default, as measured on loopback."
        ),
    ),
    "all_reduce": Field(
        Literal["direct", "ring", "tree"],
        "direct",
        Setting("The all-reduce algorithm that the forecast assumes between machines."),
    ),
    "machine_cores": Field(
        int,
        None,
        Setting(
            "The number of cores in each machine of the forecast; by default, this machine's.", 1
        ),
    ),
    "noise_scale": Field(
        float,
        None,
        Setting(
            "The gradient noise scale that a full run logged; by default, the trials measure it.",
            above=0,
        ),
    ),
    "fit_up_to": Field(
        int,
        1024,
        Setting(
            "Fit the model to trials of at most this many devices or workers. Larger trials only "
            "check the forecast.",
            1,
        ),
    ),
}


class Options(NamedTuple):
    """Times are in seconds, and bandwidth in bytes per second."""

    budget: float
    repeats: int
    latency: float | None
    bandwidth: float | None
    all_reduce: Literal["direct", "ring", "tree"]
    machine_cores: int | None
    noise_scale: float | None
    fit_up_to: int

    @staticmethod
    def parse(given: dict[str, Any]) -> "Options":
        values = {name: field.default for name, field in FIELDS.items()}
        for name, value in given.items():
            if value is not None:
                values[name] = FIELDS[name].parse(name, value)
        budget = values["budget"] = parse_seconds("budget", values["budget"], "60s or 5m")
        if not _BUDGETS[0] <= budget <= _BUDGETS[1]:
            raise InputError(f"budget must be from 10s to 24h, not {budget:g}s.")
        if values["latency"]:
            values["latency"] = parse_seconds("latency", values["latency"], "50us or 2ms")
            if values["latency"] >= 1:
                raise InputError("latency must be under 1s. Give its unit, as in 50us or 2ms.")
        if values["bandwidth"]:
            values["bandwidth"] = parse_bandwidth("bandwidth", values["bandwidth"])
            if values["bandwidth"] < 10_000:
                raise InputError("bandwidth must be 10kB/s or more. Give its unit, as in 10Gbit.")
        return Options(**values)
