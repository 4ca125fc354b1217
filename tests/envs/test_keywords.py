import pytest
from running import play


@pytest.mark.parametrize(
    ("name", "backend", "kwargs", "length"),
    [
        ("MemoryChain-bsuite", "gymnax", {"memory_length": 2, "num_bits": 3}, 3),
        ("probes:Forever-v0", "gymnasium", {"length": 2}, 2),
        ("Pendulum-v1", "envpool", {"max_episode_steps": 4}, 4),
    ],
)
def test_keywords_reach_the_environment(name, backend, kwargs, length):
    first, steps = play(name, 5, backend=backend, kwargs=kwargs)
    assert (steps.finished.argmax(axis=0) == length - 1).all()
    assert backend != "gymnax" or first.shape == (2, 5)
