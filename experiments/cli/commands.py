"""Each command's flags and exit status. The work is done by the Python function of its name.

JAX is imported only once the flags have been read, so that help and mistakes are answered at once.
"""

import json
import re
import signal
from collections.abc import Callable, Sequence
from typing import Any

from ...configs import SHORT_FOR, Field, parse_wrappers
from ...envs import InputError, Setting
from .. import flag_table
from ..evaluation_options import FIELDS as EVALUATE_FIELDS
from ..evaluation_options import can_change
from ..exporting.options import FIELDS as EXPORT_FIELDS
from ..reporting.options import FIELDS as REPORT_FIELDS
from ..scaling.options import FIELDS as SCALE_FIELDS
from ..sweeping.options import FIELDS as SWEEP_FIELDS
from ..training.interruption import StopRequest
from .flags import format_help, parse_flags
from .settings_help import settings_help

_HELP: dict[str, Field] = dict.fromkeys(
    ("help", "helpfull"), Field(bool, None, Setting("Show this text."))
)
_OF_RUNS = {
    "out": Field(str, None, Setting("The folder to write; by default a new one under runs/.")),
    "config": Field(str, None, Setting("A YAML file of settings; flags win over it.")),
    "quiet": Field(bool, None, Setting("Show no progress.")),
}
OWN_FLAGS: dict[str, dict[str, Field]] = {
    "train": {
        **_OF_RUNS,
        "resume": Field(str, None, Setting("Go on with the run in this folder.")),
        "dry_run": Field(
            bool, None, Setting("Print the resolved config and any Slurm job, and train nothing.")
        ),
        "coordinator": Field(
            str, None, Setting("Run as one rank of a job whose rank 0 listens at HOST:PORT.")
        ),
        "rank": Field(
            int,
            None,
            Setting("This process's rank, from 0. Under srun or mpirun it can be left out."),
        ),
    },
    "evaluate": {
        **EVALUATE_FIELDS,
        "json": Field(bool, None, Setting("Print one JSON object.")),
        "env": Field(str, None, Setting("Play in this environment, which has the same spaces.")),
    },
    "export": EXPORT_FIELDS,
    "sweep": {
        **_OF_RUNS,
        **SWEEP_FIELDS,
        "resume": Field(str, None, Setting("Go on with the sweep in this folder.")),
        "only": Field(str, None, Setting("With --resume: run just these trials, here, as 0,1,2.")),
    },
    "report": REPORT_FIELDS,
    "scale": _OF_RUNS | SCALE_FIELDS,
}
"""Each command's flags, but for those that are settings of a run."""


_LISTS = ("env.wrappers", "hooks")


def _wants_help(given: dict[str, Any]) -> bool:
    return given.pop("help", False) | given.pop("helpfull", False)


def _repeatable(fields: dict[str, Field]) -> dict[str, Field]:
    """Of any other flag the last wins, which here would drop a wrapper or a hook in silence."""
    return fields | {key: fields[key]._replace(type=list) for key in _LISTS if key in fields}


def _with_whole_lists(given: dict[str, Any]) -> dict[str, Any]:
    return given | {
        key: [entry for text in given[key] for entry in parse_wrappers(key, text)]
        for key in _LISTS
        if key in given
    }


def _settings_command(
    command: str, usage: str, about: str, arguments: Sequence[str]
) -> dict[str, Any] | None:
    """The flags of a command that takes a run's settings, or None once help has been printed."""
    agents = flag_table.agents()
    settings = {key: field for name in agents for key, field in flag_table.fields_of(name).items()}
    own = OWN_FLAGS[command]
    fields = {short: settings[key] for short, key in SHORT_FOR.items()} | own | settings
    named = re.findall(r"--agent(?:\.name)?[= ](\S+)", " ".join(arguments)) or agents[:1]
    is_known = named[-1] in agents and not re.search(
        "--(config|resume|start_from)", " ".join(arguments)
    )
    of_others = settings.keys() - flag_table.fields_of(named[-1]).keys() if is_known else ()
    given, positional = parse_flags(command, _repeatable(fields) | _HELP, arguments, of_others)
    given = _with_whole_lists(given)
    if (full := given.pop("helpfull", False)) | given.pop("help", False):
        shown = settings_help(given, own, full)
        print(format_help(usage, f"{about} {shown.about}", shown.fields))
        return None
    if positional:
        raise InputError(f"unexpected argument {positional[0]!r}. Settings are --name=value.")
    for name in ("out", "config", "preset", "resume"):
        if given.get(name) == "":
            raise InputError(f"--{name} has no value. Give it one, or leave it out.")
    return given


def train(arguments: Sequence[str]) -> int:
    usage = "shoal train --agent=trpo --env=CartPole-v1 [--steps=200k] [--out=runs/a] ..."
    about = "Train an agent. Flags win over --config, and that over the preset."
    if (given := _settings_command("train", usage, about, arguments)) is None:
        return 0
    import jax

    from ..training import command, request, supervisor
    from . import final_messages

    if given.pop("dry_run", False):
        given.pop("quiet", None)
        where = {name: given.pop(name, None) for name in request.Request._fields[1:]}
        print(supervisor.dry_run(request.Request(given, **where)))
        return 0
    with StopRequest(pass_on=False) as stop:
        folder, summary = command.train(**given)
    if "coordinator" not in given or jax.process_index() == 0:
        print(final_messages.after_training(folder, summary))
    return 128 + (stop.signal or signal.SIGTERM) if summary["status"] == "stopped" else 0


def evaluate(arguments: Sequence[str]) -> int:
    fields, of_a_run = OWN_FLAGS["evaluate"], flag_table.fields_of(flag_table.agents()[0])
    settings = {
        key: field._replace(default=None) for key, field in of_a_run.items() if can_change(key)
    }
    given, positional = parse_flags("evaluate", _repeatable(fields | settings) | _HELP, arguments)
    given = _with_whole_lists(given)
    usage = "shoal evaluate RUN_FOLDER [--episodes=10] [--env.kwargs.size=5] [--video=play.mp4]"
    if _wants_help(given):
        about = "Score a run's policy on fresh episodes. A setting that is not given is the run's."
        del settings["env.name"]
        print(format_help(usage, about, fields | settings))
        return 0
    if len(positional) != 1:
        raise InputError(f"give one run folder: {usage}")
    from .. import evaluation
    from . import final_messages

    as_json = given.pop("json", False)
    result = evaluation.evaluate(positional[0], **given)
    print(
        json.dumps(result, allow_nan=False) if as_json else final_messages.after_evaluation(result)
    )
    return 0


def export(arguments: Sequence[str]) -> int:
    given, positional = parse_flags("export", EXPORT_FIELDS | _HELP, arguments)
    usage = "shoal export RUN_FOLDER [--out=policy.onnx] [--policy=last]"
    if _wants_help(given):
        about = "Write a run's policy, with its normaliser and action bounds, to run without Shoal."
        print(format_help(usage, about, EXPORT_FIELDS))
        return 0
    if len(positional) != 1:
        raise InputError(f"give one run folder: {usage}")
    from ..exporting import command
    from . import final_messages

    print(final_messages.after_export(*command.export(positional[0], **given)))
    return 0


def sweep(arguments: Sequence[str]) -> int:
    usage = "shoal sweep --env=CartPole-v1 --seeds=8 --vary=agent.max_kl=0.003,0.01 [--out=runs/s]"
    about = "Train many variants of a run, and rank them. It takes the settings of `shoal train`."
    if (given := _settings_command("sweep", usage, about, arguments)) is None:
        return 0
    from ..sweeping import command, tables

    if "only" in given:
        if "resume" not in given or given.keys() - {"only", "resume", "quiet"}:
            raise InputError("--only goes with --resume, and with no other setting.")
        with StopRequest(pass_on=False) as stop:
            command.run_only(given["resume"], given["only"], stop)
        return stop.exit_status
    with StopRequest(pass_on=False) as stop:
        result = command.sweep(**given)
    tables.print_outcome(result)
    return stop.exit_status or int(not result.having("finished"))


def report(arguments: Sequence[str]) -> int:
    given, positional = parse_flags("report", REPORT_FIELDS | _HELP, arguments)
    usage = "shoal report FOLDER... [--out=report.html] [--threshold=475]"
    if _wants_help(given):
        about = "Compare runs, sweeps, or folders of them on one page, with the figures as files."
        print(format_help(usage, about, REPORT_FIELDS))
        return 0
    from ..reporting import command

    result = command.report(*positional, **given)
    print(f"The report is {result.page}. Its figures and numbers are in {result.figures}.")
    return 0


def scale(arguments: Sequence[str]) -> int:
    usage = "shoal scale --agent=trpo --env=Hopper-v5 [--budget=60s] [--out=runs/scale] ..."
    about = (
        "Time short trials of a config, forecast it to 1,024 cores, and say what to change. "
        "It takes the settings of `shoal train`. Keep the machine otherwise idle."
    )
    if (given := _settings_command("scale", usage, about, arguments)) is None:
        return 0
    from ..scaling import command, tables

    with StopRequest(pass_on=False) as stop:
        folder, report = command.scale(**given)
    tables.print_report(report)
    print(f"Plots are in {folder / command.PAGE}, and the figures in {folder / command.DATA}.")
    return stop.exit_status


def list_names(arguments: Sequence[str]) -> int:
    given, positional = parse_flags("list", _HELP, arguments)
    usage = "shoal list agents|envs|presets"
    if _wants_help(given):
        print(format_help(usage, "Show what there is to choose from.", {}))
        return 0
    if len(positional) != 1:
        raise InputError(f"say what to list: {usage}")
    from .. import listing

    names = listing.list_names(positional[0])
    width = min(max(map(len, names)), 40)
    print("\n".join(f"{name:<{width}}  {about}" for name, about in names.items()))
    return 0


COMMANDS: dict[str, Callable[[Sequence[str]], int]] = {
    "train": train,
    "evaluate": evaluate,
    "export": export,
    "sweep": sweep,
    "report": report,
    "scale": scale,
    "list": list_names,
}
