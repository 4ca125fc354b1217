"""The settings of `sweep` itself."""

from typing import Any, Literal

from ...configs import Field
from ...envs import Setting

MAX_TRIALS = 10_000
FIELDS = {
    "vary": Field(
        list,
        None,
        Setting(
            "A setting to vary, as KEY=A,B,C, KEY=uniform:LOW:HIGH or KEY=loguniform:LOW:HIGH. "
            "Repeat the flag for each setting."
        ),
    ),
    "seeds": Field(
        int,
        1,
        Setting("The number of runs of each config, with seeds that count up from --seed.", 1),
    ),
    "samples": Field(
        int, 16, Setting("The number of configs to draw from the ranges, or for Optuna to try.", 1)
    ),
    "search": Field(
        Literal["grid", "optuna"], "grid", Setting("The method by which configs are chosen.")
    ),
    "rank_by": Field(
        Literal["final_return", "average_return", "best_eval_return"],
        "final_return",
        Setting("The measure by which trials are ranked."),
    ),
    "parallel": Field(
        int,
        0,
        Setting(
            "The number of processes or cluster jobs that run at once; 0 chooses for this machine.",
            0,
            at_most=4096,
        ),
    ),
    "width": Field(
        int, 1024, Setting("The largest number of trials in one vmapped program.", 1, at_most=4096)
    ),
}


def parse_options(given: dict[str, Any]) -> dict[str, Any]:
    """Every option but `vary`, checked, or at its default."""
    return {
        name: field.parse(name, given.get(name, field.default))
        for name, field in FIELDS.items()
        if name != "vary"
    }
