from .actor_config import ActorConfig, acting_devices
from .host import HostActor, step_policy
from .records import first_carry
from .stepped_from_host import on_host

__all__ = ["ActorConfig", "HostActor", "acting_devices", "first_carry", "on_host", "step_policy"]
