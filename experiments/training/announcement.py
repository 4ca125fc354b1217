"""What a run says of itself as it begins."""

from collections.abc import Sequence
from typing import Any

from ...agents import describe_network
from ...configs import NO_PARENT, RunConfig
from ...envs import HostEnv
from ...launch.hogwild import count_workers
from ...launch.machine import cores
from ...launch.rollouts import ActorPlace
from ..experiment import Experiment


def what_trains(experiment: Experiment) -> str:
    """Its agent, back end, preset and network."""
    config, _, env = experiment
    unnamed = {"auto": "its stored settings", "none": "no preset"}
    text = f"{config.agent_name} on {config.env.name} ({config.env.backend}), with "
    text += unnamed.get(config.preset, f"the preset {config.preset}")
    if config.start_from != NO_PARENT:
        text += f", from {config.start_from}"
    visible = experiment.agent.policy_observations or env.observation_space
    text += f".\nNetwork: {describe_network(config.network, visible)}."
    if isinstance(whole := env.observation_space, dict) and isinstance(visible, dict):
        text += "".join(f" The policy does not read {key}." for key in whole if key not in visible)
    return text + (f"\nAtari: {env.protocol}." if isinstance(env, HostEnv) and env.protocol else "")


def where_it_trains(config: RunConfig, devices: Sequence[Any]) -> str:
    """`devices` are those of one process. A cluster's launcher does not know them."""
    if config.schedule == "hogwild":
        workers = count_workers(config.workers, len(cores.usable_cores()))
        places = f"in each of {workers} {config.hogwild.device} worker(s)"
    else:
        which = f"{len(devices)} {devices[0].device_kind}" if devices else config.least_devices
        places = f"on {which} device(s)"
        places += f" in each of {config.processes} processes" * (config.processes > 1)
    return f"Schedule: {config.schedule}, with {config.env.num_envs:,} environment(s) {places}."


def where_it_acts(places: Sequence[ActorPlace], threads_given: int) -> str:
    """Of actors whose simulators step in threads of their own."""
    sizes = [place.envs.stop - place.envs.start for place in places]
    threads = sum(min(size, threads_given or places[0].threads) for size in sizes)
    text = f"Rollouts: {len(places)} actor(s) with {threads} simulator thread(s) in all, "
    text += f"acting on the {places[0].device.platform.upper()}."
    if (idle := cores.usable_threads() - sum(sizes)) > 0:
        text += f" That leaves {idle} core(s) idle; a larger --env.num_envs would use them."
    return text


def where_python_steps(env: HostEnv, places: Sequence[ActorPlace]) -> str | None:
    """Of actors whose environments step in worker processes, if they do."""
    sizes = [place.envs.stop - place.envs.start for place in places]
    workers = sum(env.count_workers(size, places[0].threads) for size in sizes)
    return f"Rollouts: the environments step in {workers} worker process(es)." if workers else None


def announcement(
    experiment: Experiment, devices: Sequence[Any], places: Sequence[ActorPlace] = ()
) -> str:
    """`places` are those of this process's actors."""
    config, replay = experiment.config, experiment.agent.replay
    text = f"Training {what_trains(experiment)}\n{where_it_trains(config, devices)}"
    if places and experiment.traceable:
        text += f"\n{where_it_acts(places, config.env.threads)}"
    if isinstance(env := experiment.env, HostEnv) and (line := where_python_steps(env, places)):
        text += f"\n{line}"
    if replay and config.steps < replay.start:
        text += (
            f"\nNothing will be learnt in {config.steps:,} steps, as learning starts after "
            f"{replay.start:,}. Raise --steps, or lower --agent.replay_start."
        )
    return text
