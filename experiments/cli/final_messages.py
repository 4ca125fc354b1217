"""What `train`, `evaluate` and `export` print as they end."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...envs import INFO_PREFIX, SUCCESS
from ...launch.profiling import OUTSIDE_TRAINING, Profile
from ..runs.location import Location

if TYPE_CHECKING:
    from ..exporting.command import ExportResult

_EARLY = {
    "score": ", as it reached stop.score",
    "time": ", as stop.after had passed",
    "request": ", as it was asked to",
}


def after_training(path: Path, summary: dict[str, Any]) -> str:
    folder = Location(path.absolute() if str(path).startswith("~") else path).quoted
    if summary["status"] == "stopped":
        return f"Saved at step {summary['steps']:,}. Go on with: shoal train --resume={folder}"
    score = "none yet" if summary["final_return"] is None else _score(summary["final_return"])
    success = "" if summary.get(SUCCESS) is None else f", success rate {summary[SUCCESS]:.0%}"
    if 0 < (known_at := summary.get("final_return_step", 0)) < summary["steps"] / 2:
        score += f" at step {known_at:,} (an episode that began by then has not ended)"
    if summary.get("eval_return") is not None:
        success += f" in training, and return {_score(summary['eval_return'])} in evaluation"
    return (
        f"Finished {summary['steps']:,} steps in {summary['seconds']:,.0f} s"
        f"{_EARLY.get(summary.get('finished_by', ''), '')}; return {score}{success}.\n"
        f"{_where_time_went(summary.get('phase_seconds', {}))}"
        f"Score the policy with: shoal evaluate {folder}"
    )


def after_evaluation(result: dict[str, Any]) -> str:
    episodes = len(result["returns"])
    played = _policy(result["policy"], result["step"], result["greedy"])
    if result["cut_off"]:
        lines = [
            f"No score, as {result['cut_off']} of {episodes} episodes were cut off. The mean "
            f"return until then was {_score(result['return_so_far'])}: {played}"
        ]
    else:
        score = f"{_score(result['mean_return'])} (deviation {_score(result['std_return'])})"
        means = [f"length {result['mean_length']:,.1f}"]
        means += [f"{name} {result[name]:,.4g}" for name in result if name.startswith(INFO_PREFIX)]
        success = f"Success rate {result[SUCCESS]:.0%}. " if SUCCESS in result else ""
        lines = [f"Mean return {score} over {episodes} episodes: {played}"]
        lines.append(f"{success}Mean {', '.join(means)}.")
    other = "sampled" if result["greedy"] else "greedy"
    if (score := result.get(f"{other}_return")) is not None:
        lines.append(f"With {other} actions, the mean return is {_score(score)}.")
    if text := result.get("disagreement"):
        lines.append(f"{text[0].upper()}{text[1:]}.")
    if "protocol" in result:
        lines.append(f"Atari: {result['protocol']}.")
    if "video" in result:
        film, score = result["video"], result["video_return"]
        shown = (
            "the start of another"
            if score is None
            else f"another, with a return of {_score(score)}"
        )
        lines.append(f"{film} shows {shown}.")
    return "\n".join(lines)


def after_export(result: "ExportResult") -> str:
    lines = [f"{result.path} holds {_policy(result.policy, result.step, result.greedy)}"]
    lines += [f"  in:  {name} {shape}" for name, shape in result.inputs.items()]
    lines += [f"  out: {name} {shape}" for name, shape in result.outputs.items()]
    return "\n".join(lines)


def _score(value: float) -> str:
    return f"{value:.3f}" if 0 < abs(value) < 1 else f"{value:,.1f}"


def _policy(which: str | int, step: int, greedy: bool) -> str:
    name, mode = which if isinstance(which, str) else "kept", "greedy" if greedy else "sampled"
    return f"the {name} policy, from step {step:,}, with {mode} actions."


def _where_time_went(profile: Profile) -> str:
    training = {name: seconds for name, seconds in profile.items() if name not in OUTSIDE_TRAINING}
    total, most = sum(training.values()), list(training.items())[:4]
    shares = ", ".join(f"{name} {seconds / total:.0%}" for name, seconds in most)
    undivided = next((name for name in ("training", "update") if name in training), None)
    hint = " --profile divides it further." if undivided else ""
    if undivided and "communication" in training:
        hint = f" The update's own all-reduces count as {undivided}, not communication.{hint}"
    return f"Training took {total:,.1f} s: {shares}.{hint}\n" if total else ""
