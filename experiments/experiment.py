"""Building the agent and the environment that a config names."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from ..agents import ALGORITHMS, Agent, AgentState
from ..configs import (
    RunConfig,
    hook_functions,
    info_key,
    is_importable,
    require_evaluated,
    settled,
    to_settings,
    with_module,
)
from ..envs import (
    DeviceEnv,
    Env,
    HostEnv,
    InputError,
    describe,
    entries,
    find_env,
    is_local,
    make_env,
    other_processes_find,
    program_hash,
    with_inputs,
)
from ..launch import Layout, Stop, quickest_on_a_cpu, root_key, update_shards, use_compilation_cache
from ..launch.cluster import Group
from ..launch.evaluation import EvaluationRules, Validation
from ..launch.hogwild import HogwildRunner, WorkerCommand, require_workers_can_run
from ..launch.machine import cores, require_batch_fits
from ..launch.replay import (
    kept_in_host_memory,
    replay_bytes,
    require_equal_shares,
    require_replay_fits,
)
from ..launch.rollouts import ActorPlace, first_carry, place_actors
from ..launch.runner import MeshRunner, Runner, Setup, padded_length
from .held_out import other_envs
from .runs.folder import RunFolder
from .runs.replay_files import SavedReplay
from .runs.samples import Sampler
from .runs.stored_spaces import Spaces
from .runs.writer import RunWriter


class Experiment(NamedTuple):
    config: RunConfig
    agent: Agent
    env: Env

    @staticmethod
    def build(config: RunConfig) -> "Experiment":
        use_compilation_cache()
        env = make_env(config.env)
        config, env = (
            settled(config, env),
            with_inputs(env) if hook_functions(config.hooks) else env,
        )
        agent = make_agent(config, Spaces.of(env))
        other_envs(config, env)  # To refuse a wrong one before anything is written.
        if config.stop.goal:
            require_evaluated("stop.metric", config.stop.metric, config.eval.also)
        key = config.stop.goal and info_key(config.stop.metric)
        if key and isinstance(env, DeviceEnv):
            env.require_info_key("stop.metric", key)
        if agent.replay:
            require_equal_shares(agent.replay, config.processes, config.least_devices)
        return Experiment(config, agent, env)

    @property
    def window(self) -> int:
        return window_of(self.config)

    def writer(self, folder: RunFolder, extras: bool = True) -> RunWriter:
        title = f"{self.config.agent_name} on {self.config.env.name}, seed {self.config.seed}"
        return RunWriter(folder, title, self.window, extras)

    @property
    def sampler(self) -> Sampler:
        return Sampler(self.config, self.agent, self.env.observation_space)

    @property
    def hosted(self) -> bool:
        """Whether the environments are stepped outside the program that learns."""
        buffer_on_host = self.agent.replay is not None and self.config.replay.device == "cpu"
        compiled_in = isinstance(self.env, DeviceEnv) and not buffer_on_host
        return self.config.schedule == "hogwild" or not compiled_in

    @property
    def traceable(self) -> bool:
        """Whether its simulator is outside JAX, and a compiled rollout can call it."""
        return isinstance(self.env, HostEnv) and self.env.traceable

    def saved_replay(self, folder: RunFolder, group: Group) -> SavedReplay | None:
        if self.agent.replay is None:
            return None
        return SavedReplay(folder, self.config.env.num_envs, group, self.config.replay.save)

    @property
    def can_vmap(self) -> bool:
        """Whether each update is the one program, on one device, that a sweep can batch."""
        config = self.config
        special = config.adaptive or config.profile or config.actors.device == "spare"
        in_step = self.traceable and config.schedule == "sync" and self.agent.replay is None
        batchable = in_step or not self.hosted
        return batchable and not special and config.least_devices == config.processes == 1

    def require_room(self, mesh: Mesh, ranks_here: int | None = None) -> None:
        """Check a process's part of the run against its memory and devices, from shapes alone.

        `ranks_here` of the run's processes are on this machine; by default all are.
        """
        (config, agent, env), state = self, self.state_shapes()
        length = config.agent.rollout_length
        if config.adaptive:
            length = padded_length(-(-config.adapt.largest // config.env.num_envs), length)
        sizes = config.env.num_envs // config.processes, length
        require_batch_fits(env, *sizes, state, mesh.local_mesh, config.acting.lag)
        self.actor_places(mesh)
        if config.schedule == "hogwild":
            require_workers_can_run(config.hogwild, config.workers, agent, state)
        if agent.replay is not None:
            shards_here = (ranks_here or config.processes) * config.least_devices
            shard_bytes = self._replay_shard_bytes(state)
            require_replay_fits(env, shard_bytes, shards_here, config.replay, mesh)

    def quickest_mesh(self, mesh: Mesh) -> Mesh:
        """For a lone run: this mesh or, in place of one CPU device, any that is quicker."""
        config, _, env = self
        if self.hosted and config.schedule != "sync":  # Acting must not queue behind an update.
            return mesh
        sizes = config.env.num_envs, self.state_shapes(), max(self._gradient_rows())
        return quickest_on_a_cpu(mesh, env, *sizes, self.chosen_shards(cores.usable_threads()))

    def chosen_shards(self, cores: int) -> int:
        """Among how many of a CPU's cores the update is split, where the config leaves it open.

        A user's own agent is left whole, as it need not sum over shards.
        """
        config, agent, env = self
        # A script may have added its own to ALGORITHMS, and that one is not importable.
        built_in = config.agent_name in ALGORITHMS and is_importable(config.agent_name)
        placed = config.devices or config.actors.count
        if placed or not built_in or agent.replay or config.schedule != "sync":
            return 1
        sizes = config.env.num_envs, self.state_shapes(), min(self._gradient_rows())
        return update_shards(env, *sizes, cores)

    def actor_places(self, mesh: Mesh) -> list[ActorPlace]:
        """Those of this process. There are none unless threads of its own step the environments."""
        config = self.config
        if not self.hosted or config.schedule == "hogwild":
            return []
        state = self.state_shapes()
        return place_actors(config.actors, Layout(mesh), self.env, state, config.env.num_envs)

    def saved_replay_bytes(self) -> int:
        """About what its replay buffer takes on disk at the end of the run."""
        config, agent, env = self
        if not (agent.replay and config.replay.save):
            return 0
        size = replay_bytes(agent, env, config.env.num_envs, self.state_shapes())
        return int(size * min(config.steps / agent.replay.capacity, 1))

    def setup(
        self, mesh: Mesh, group: Group, stop: Stop, show: Callable[[str], None], done: int = 0
    ) -> Setup:
        """`show` gets the progress of a long evaluation. The run has taken `done` steps."""
        config, agent, env = self
        # Without the lengths that it has left behind, an extended run has its first program.
        earlier_totals = tuple(
            (until, then) for until, then in config.earlier_totals if done < until
        )
        rules = EvaluationRules(config.eval.greedy, config.eval.max_steps, show)
        others = other_envs(config, env)
        replay_in_host_memory = (
            self.hosted
            and agent.replay is not None
            and kept_in_host_memory(
                config.replay, self._replay_shard_bytes(self.state_shapes()), mesh
            )
        )
        return Setup(
            agent,
            env,
            config.env.num_envs,
            self.window,
            Validation(config.eval.episodes if config.eval.every else 0, rules, others),
            group,
            stop,
            _description(self),
            config.stop.goal,
            earlier_totals,
            config.acting,
            replay_in_host_memory,
            config.env.stagger if config.can_stagger else 0,
        )

    def runner(self, setup: Setup, mesh: Mesh, trace: str | None = None) -> Runner:
        """That of a lone run. `trace` is a folder for the traces that only workers make."""
        config = self.config
        if config.schedule != "hogwild":
            return MeshRunner(setup, Layout(mesh))
        worker = f"{__package__}.distributed.worker"
        command = WorkerCommand(worker, to_settings(config), config.env.timeout, trace)
        return HogwildRunner(setup, command, config.hogwild, config.workers)

    def state_shapes(self) -> AgentState:
        return jax.eval_shape(self.agent.init, root_key(0))

    def _gradient_rows(self) -> list[int]:
        """Of a minibatch at first and, if the batch adapts, at its bounds."""
        config, agent, _ = self
        if agent.replay:
            return [agent.replay.batch_size]
        batches = [config.env.num_envs * config.agent.rollout_length]
        batches += [config.adapt.smallest, config.adapt.largest] if config.adaptive else []
        parts = config.algorithm.setting_for("minibatches")
        return [rows // getattr(config.agent, parts) if parts else rows for rows in batches]

    def _replay_shard_bytes(self, state: AgentState) -> int:
        config, agent, env = self
        size = replay_bytes(agent, env, config.env.num_envs, state)
        return size // (config.processes * config.least_devices)


def window_of(config: RunConfig) -> int:
    """The number of episodes whose mean is the return that is reported."""
    return 20 if find_env(config.env.name, config.env.backend)[1] == "atari" else 100


def make_agent(config: RunConfig, spaces: Spaces) -> Agent:
    network = with_module(config.network)
    agent = config.algorithm.make(*spaces, config.agent, network)
    if not isinstance(network.module, str):
        _try_network(agent, spaces, type(network.module).__name__, config.env.name)
    return agent


def known_only_here(config: RunConfig) -> str | None:
    """The part of a config, if any, that a script or a notebook defined and no file holds."""
    for what, name in (("network", config.network.module), ("agent", config.agent_name)):
        if not is_importable(name):
            return what
    if any(is_local(name) for name, _ in entries(config.hooks)):
        return "hook"
    return None if other_processes_find(config.env) else "environment"


def require_other_processes_can_build(config: RunConfig) -> None:
    if what := known_only_here(config):
        raise InputError(
            f"this needs other processes, and the {what} is defined only in this one. "
            "Move it to a file, and name it as my_file:Name."
        )


def _description(experiment: Experiment) -> str | None:
    """What shapes the training program, unless a user's code has a part in it."""
    config, _, env = experiment
    names = config.agent_name, config.env.name, str(config.network.module)
    has_own_code = known_only_here(config) or config.env.wrappers or any(":" in n for n in names)
    if has_own_code or config.processes > 1 or not isinstance(env, DeviceEnv):
        return None
    unused = "seed", "steps", "earlier_steps", "earlier_until", "start_from", "start_sha256"
    return repr((to_settings(config) | dict.fromkeys(unused), program_hash(env)))


def _try_network(agent: Agent, spaces: Spaces, name: str, env_name: str) -> None:
    """Trace a user's module, so that a fault in it is found before a run starts."""

    def act(key: jax.Array) -> object:
        rows = jax.tree.map(lambda s: jnp.zeros((2, *s.shape), s.dtype), spaces.observation_space)
        return agent.act(agent.init(key), first_carry(agent, 2), rows, jax.random.split(key))

    try:
        jax.eval_shape(act, root_key(0))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the network {name} fails on {env_name}'s observations ({describe(error)[:400]}). It "
            "must map [row, ...] inputs to [row, feature], with no dropout. A BatchNorm needs "
            "use_running_average=True."
        ) from error
