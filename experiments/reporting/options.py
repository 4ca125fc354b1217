"""The settings of `report`."""

from typing import Literal

from ...configs import Field
from ...envs import Setting

FIELDS = {
    "out": Field(str, "report.html", Setting("The page. Figures go to a folder beside it.")),
    "metric": Field(
        Literal["episode_return", "eval_return"],
        "episode_return",
        Setting("Training's return, or that of its evaluations."),
    ),
    "threshold": Field(
        float, None, Setting("The return to time; by default 90% of the best gain.", -1e30)
    ),
}
