"""Whether a replay buffer can be split as asked, and where it fits."""

from jax.sharding import Mesh

from ...agents import Agent, AgentState, Replay
from ...envs import Env, HostEnv, InputError, observation_bytes
from ..machine.memory import host_memory, mesh_memory, require_memory, tree_bytes
from .buffer import ReplayBuffer
from .config import ReplayConfig

_SHARE_OF_A_DEVICE = 0.75  # The networks and their activations need the rest.
_FIX = "Lower --agent.replay_size or --agent.batch_size."


def replay_bytes(agent: Agent, env: Env, num_envs: int, state: AgentState) -> int:
    """The size of a run's buffer, over all its shards. Only the shapes of `state` are used."""
    if agent.replay is None:
        return 0
    return tree_bytes(ReplayBuffer(agent, env.observation_space, num_envs).shapes(state, num_envs))


def kept_in_host_memory(config: ReplayConfig, size: int, mesh: Mesh) -> bool:
    """For a buffer of `size` bytes. All ranks with the same kind of device decide alike."""
    if config.device == "cpu" or mesh.local_devices[0].platform == "cpu":
        return config.device == "cpu"
    return _own_share(size, mesh) > _SHARE_OF_A_DEVICE * mesh_memory(mesh.local_mesh)


def require_equal_shares(replay: Replay, processes: int, devices: int) -> None:
    if replay.batch_size % (processes * devices):
        what = " x ".join(["processes"] * (processes > 1) + ["devices"] * (devices > 1))
        raise InputError(
            f"{what} ({processes * devices}) must divide agent.batch_size ({replay.batch_size}), "
            "as each takes an equal share. Change either."
        )


def require_replay_fits(
    replay: Replay, env: Env, size: int, config: ReplayConfig, mesh: Mesh, ranks_here: int
) -> None:
    """`size` is from `replay_bytes`, and `ranks_here` processes share this machine's memory."""
    sampled = 2 * replay.batch_size * replay.minibatches * observation_bytes(env.observation_space)
    needed, on_host = _own_share(size + sampled, mesh), kept_in_host_memory(config, size, mesh)
    if on_host and config.device == "auto" and not isinstance(env, HostEnv):
        fix = f"{_FIX} Or keep it on the host with --replay.device=cpu, which is much slower."
        room = int(_SHARE_OF_A_DEVICE * mesh_memory(mesh.local_mesh))
        require_memory(needed, room, "the replay buffer", fix)
    if on_host or mesh.local_devices[0].platform == "cpu":
        require_memory(ranks_here * needed, host_memory(), "the replay buffer", _FIX)


def _own_share(size: int, mesh: Mesh) -> int:
    return size * len(mesh.local_devices) // mesh.size
