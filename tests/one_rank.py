"""A rank that makes a few updates of each case, and saves what it saw. Run as a script."""

import sys
from pathlib import Path

import jax
import numpy as np
from running import learn

from shoal.envs import EnvConfig
from shoal.launch.cluster.addresses import Address
from shoal.launch.cluster.config import ClusterConfig
from shoal.launch.cluster.group import Group
from shoal.launch.cluster.joining import Membership, joined
from shoal.launch.mesh import make_mesh
from shoal.launch.rollouts.actor_config import ActorConfig

DEVICES = 2


def outcome(case, devices, group):
    """The parameters, statistics and counts after two updates of `agent/back end/lag`."""
    name, backend, lag = case.split("/")
    env, actors = EnvConfig("CartPole-v1", backend=backend), ActorConfig(lag=int(lag))
    _, iterations = learn(env, 2, devices, name=name, actors=actors, group=group)
    state = iterations[-1].state
    seen = (state.params, state.statistics, iterations[-1].counts)
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(jax.device_get(seen))])


def alone(case):
    return outcome(case, 1, Group())


if __name__ == "__main__":
    address, rank, path, *cases = sys.argv[1:]
    membership = Membership(Address.parse(address), int(rank), 2)
    with joined(membership, DEVICES, ClusterConfig(), lambda: False) as group:
        folder = Path(path).parent
        (folder / rank).mkdir()
        assert group.all_see(str(folder))
        assert not group.all_see(str(folder / rank)) and not group.all_see(None)
        group.connect(make_mesh(DEVICES, 2))
        np.savez(path, *[outcome(case, DEVICES, group) for case in cases])
