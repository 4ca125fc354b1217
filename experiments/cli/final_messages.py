"""What `train` and `evaluate` print as they end."""

from pathlib import Path
from typing import Any

from ...launch.profiling import OUTSIDE_TRAINING, Profile
from ..runs.location import Location


def after_training(path: Path, summary: dict[str, Any]) -> str:
    folder = Location(path.absolute() if str(path).startswith("~") else path).quoted
    if summary["status"] == "stopped":
        return f"Saved at step {summary['steps']:,}. Go on with: shoal train --resume={folder}"
    score = "none yet" if summary["final_return"] is None else f"{summary['final_return']:,.1f}"
    return (
        f"Finished {summary['steps']:,} steps in {summary['seconds']:,.0f} s; return {score}.\n"
        f"{_where_time_went(summary.get('phase_seconds', {}))}"
        f"Score the policy with: shoal evaluate {folder}"
    )


def after_evaluation(result: dict[str, Any]) -> str:
    text = (
        f"Mean return {result['mean_return']:,.1f} (deviation {result['std_return']:,.1f}) "
        f"over {len(result['returns'])} episodes: the {result['policy']} policy, from step "
        f"{result['step']:,}, with {'greedy' if result['greedy'] else 'sampled'} actions."
    )
    if "video" in result:
        film, score = result["video"], result["video_return"]
        text += f"\n{film} shows another, with a return of {score:,.1f}."
    return text


def _where_time_went(profile: Profile) -> str:
    training = {name: seconds for name, seconds in profile.items() if name not in OUTSIDE_TRAINING}
    total, most = sum(training.values()), list(training.items())[:4]
    shares = ", ".join(f"{name} {seconds / total:.0%}" for name, seconds in most)
    undivided = next((name for name in ("training", "update") if name in training), None)
    hint = " --profile divides it further." if undivided else ""
    if undivided and "communication" in training:
        hint = f" The update's own all-reduces count as {undivided}, not communication.{hint}"
    return f"Training took {total:,.1f} s: {shares}.{hint}\n" if total else ""
