"""The cores and GPUs that a run's processes can use, from its config alone."""

from collections.abc import Iterable

from ...configs import RunConfig
from ...envs import DEVICE_BACKENDS
from ...launch.cluster import Demand
from ...launch.hogwild import count_workers

# A usual GPU node has at least so many for each GPU, so a job leaves no GPU without cores.
_MOST_CORES_FOR_A_DEVICE = 8
_ANY_MACHINE = 1024  # Cores.


def process_demand(config: RunConfig) -> Demand:
    """A core for each device, actor or worker, and more for environments that step on the host."""
    if config.schedule == "hogwild":
        on_gpu, most = config.hogwild.device == "gpu", count_workers(config.workers, _ANY_MACHINE)
        return Demand(config.workers or 1, most, int(on_gpu), on_gpu)
    actors, spare = config.actors.count or config.least_devices, config.actors.device == "spare"
    least = most = actors * max(config.env.threads, 1)
    if config.env.backend not in DEVICE_BACKENDS and not config.env.threads:
        num_envs = config.env.num_envs // config.processes
        most = max(min(num_envs, _MOST_CORES_FOR_A_DEVICE * config.least_devices), least)
    return Demand(least, most, config.least_devices + spare, spare)


def sweep_demand(configs: Iterable[RunConfig], devices: int) -> Demand:
    """Of a job that runs any of these trials whole, or vmaps trials over `devices`."""

    def of_trial(config: RunConfig) -> Demand:
        (least, most, gpus, needs_gpus), count = process_demand(config), config.processes
        least, most = (max(cores * count, devices) for cores in (least, most))
        return Demand(least, most, gpus and max(gpus * count, devices), needs_gpus)

    return Demand(*map(max, zip(*map(of_trial, configs), strict=True)))
