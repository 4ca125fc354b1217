"""The settings of `report`."""

from typing import Literal

from ...configs import Field
from ...envs import Setting

FIELDS = {
    "out": Field(
        str, "report.html", Setting("The HTML file to write. Figures go to a folder beside it.")
    ),
    "metric": Field(
        Literal["episode_return", "eval_return"],
        "episode_return",
        Setting("Plot the returns of training episodes, or those of the evaluations."),
    ),
    "threshold": Field(
        float,
        None,
        Setting(
            "Report the steps and time to reach this return; by default, 90% of the "
            "best improvement.",
            -1e30,
        ),
    ),
}
