"""The settings of `sweep` itself."""

from typing import Any, Literal

from ...configs import Field
from ...envs import Setting

MAX_TRIALS = 10_000
FIELDS = {
    "vary": Field(
        list, None, Setting("KEY=A,B,C or KEY=uniform:LOW:HIGH or loguniform; one flag for each.")
    ),
    "seeds": Field(int, 1, Setting("Runs of each config, with seeds from --seed on.", 1)),
    "samples": Field(int, 16, Setting("Draws from the ranges, or configs that Optuna tries.", 1)),
    "search": Field(Literal["grid", "optuna"], "grid", Setting("What chooses the configs.")),
    "rank_by": Field(
        Literal["final_return", "average_return", "best_eval_return"],
        "final_return",
        Setting("A trial's score."),
    ),
    "parallel": Field(
        int, 0, Setting("Processes or cluster jobs at once; 0 suits the machine.", 0, at_most=4096)
    ),
    "width": Field(int, 1024, Setting("Most trials in one vmapped program.", 1, at_most=4096)),
}


def parse_options(given: dict[str, Any]) -> dict[str, Any]:
    """Every option but `vary`, checked, or at its default."""
    return {
        name: field.parse(name, given.get(name, field.default))
        for name, field in FIELDS.items()
        if name != "vary"
    }
