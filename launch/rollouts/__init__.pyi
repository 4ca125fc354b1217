from .actor_config import ActorConfig
from .actor_placement import ActorPlace, place_actors
from .episodes import LENGTH, RETURN, SQUARE
from .host import HostActor
from .host_policy import StepPolicy
from .records import first_carry
from .stepped_from_host import on_host

__all__ = [
    "LENGTH",
    "RETURN",
    "SQUARE",
    "ActorConfig",
    "ActorPlace",
    "HostActor",
    "StepPolicy",
    "first_carry",
    "on_host",
    "place_actors",
]
