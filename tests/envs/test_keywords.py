import pytest
from running import play

from shoal.envs import find_env


@pytest.mark.parametrize(
    ("name", "backend", "kwargs", "length"),
    [
        ("MemoryChain-bsuite", "gymnax", {"memory_length": 2, "num_bits": 3}, 3),
        ("device_probes:NeedsLength-device", "gymnax", {"length": 2}, 2),
        ("device_probes:NeedsLength-device", "gymnax", {"length": 9, "max_steps_in_episode": 3}, 3),
        (
            "device_probes:NeedsLengthByFactory-device",
            "gymnax",
            {"length": 9, "max_steps_in_episode": 3},
            3,
        ),
        ("probes:Forever-v0", "gymnasium", {"length": 2}, 2),
        ("Pendulum-v1", "envpool", {"max_episode_steps": 4}, 4),
    ],
)
def test_keywords_reach_the_environment(name, backend, kwargs, length):
    first, steps = play(name, 5, backend=backend, kwargs=kwargs)
    assert (steps.finished.argmax(axis=0) == length - 1).all()
    assert name != "MemoryChain-bsuite" or first.shape == (2, 5)


def test_a_built_in_task_does_not_hide_the_users_task_of_the_same_name():
    assert find_env("device_probes:Blackjack-v1")[0] == "gymnax"
    assert find_env("probes:Taxi-v4")[0] == "gymnasium"
