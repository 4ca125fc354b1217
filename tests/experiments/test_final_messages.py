from pathlib import Path

import pytest

from shoal.experiments.cli.final_messages import after_training


@pytest.mark.parametrize(
    ("phases", "line"),
    [
        (
            {"training": 19, "communication": 1},
            "Training took 20.0 s: training 95%, communication 5%. The update's own all-reduces "
            "count as training, not communication. --profile divides it further.",
        ),
        (
            {"environment": 15, "update": 5, "compile": 9},
            "Training took 20.0 s: environment 75%, update 25%. --profile divides it further.",
        ),
        ({"communication": 18, "cg": 2}, "Training took 20.0 s: communication 90%, cg 10%."),
    ],
)
def test_a_share_of_communication_that_leaves_out_the_updates_says_so(phases, line):
    summary = {"status": "finished", "steps": 1, "seconds": 30, "final_return": None}
    assert after_training(Path("run"), summary | {"phase_seconds": phases}).splitlines()[1] == line
