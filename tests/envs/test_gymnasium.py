import numpy as np
from running import play


def test_box_actions_are_clipped_and_shaped_for_the_environment():
    _, steps = play("probes:Aim-v0", 1, lambda step: np.array([99.0]))
    assert steps.reward.tolist() == [[-1, -1]]
