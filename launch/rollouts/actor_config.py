"""How many actors there are, where they act, and how far behind the learner."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import jax
from jax.sharding import Mesh

from ...envs import InputError, Setting
from ..mesh import cpu_devices


@dataclass(frozen=True)
class ActorConfig:
    """The side of a run that collects experience."""

    count: Annotated[
        int,
        Setting(
            "The number of threads that step environments; 0 gives one for each device.",
            0,
            at_most=1024,
        ),
    ] = 0
    device: Annotated[
        Literal["learner", "cpu", "spare"],
        Setting("Where the actors run the policy; spare means the GPUs beyond --devices."),
    ] = "learner"
    lag: Annotated[
        int,
        Setting(
            "In the pipelined schedule: the number of updates by which the acting "
            "policy is behind.",
            0,
            at_most=256,
        ),
    ] = 1
    freshest: Annotated[
        bool,
        Setting(
            "In the pipelined schedule: act with the newest policy, so that actors.lag is only a "
            "bound. Runs are then not repeatable."
        ),
    ] = False


def acting_devices(config: ActorConfig, mesh: Mesh) -> list[Any]:
    """The device of each of this process's actors. In the order of their environments."""
    mesh = mesh.local_mesh
    devices = list(mesh.devices)
    if config.device == "cpu":
        devices = cpu_devices("actors.device=cpu")
    elif config.device == "spare":
        devices = [device for device in jax.local_devices() if device not in devices]
        if not devices:
            raise InputError(
                f"actors.device=spare, but the learner uses all {mesh.size} of JAX's devices. "
                "With several GPUs lower --devices; otherwise use --actors.device=cpu."
            )
    count = config.count or mesh.size
    return [devices[index * len(devices) // count] for index in range(count)]
