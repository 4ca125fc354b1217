"""All that is known of older formats of a run folder. Each is made into today's as it is read.

Older settings are in `configs/migrations.py`.
"""

import re
import statistics
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from ...agents.parts import Categorical, epsilon_of
from ...configs import read_layer
from ...envs import InputError
from ...launch.rollouts import RETURN
from .arrays import named_arrays
from .record import LINEAGE

Arrays = dict[str, np.ndarray]

_LAST_SETTING = "eval.max_steps"  # Of a config.yaml.
# Formats 1 to 3 kept these among the actors.
_RENAMED = {
    "actors.past.": "waiting_policies.",
    "actors.cohorts.in_later": "in_later_cohort",
    "actors.cohorts.pending.": "recent.pending.",
}
_ADDED_LATER = re.compile(
    r"\.hyperparameters\.|^recent\.|^in_later_cohort$|\.statistics\.largest_reward$"
)


def migrated(record: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """A checkpoint's record and arrays, of any format, in today's."""
    if "recent_returns" not in record:
        return record, arrays
    record, arrays = dict(record), dict(arrays)
    returns, measures = record.pop("recent_returns"), record.pop("recent_measures", {})
    if "hooks" not in record:  # Format 1.
        noise, signal = record.pop("noise", 0), record.pop("signal", 0)
        pace = record.pop("pace", None)
        record["episode_return"] = statistics.fmean(returns) if returns else None
        record["ratio_sums"] = {"noise_scale": [noise, signal]} if noise or signal else {}
        record["hooks"] = {"adapt": pace} if pace else {}
        if (running := arrays.get("running_returns")) is not None:
            arrays["discounted_returns"] = np.zeros_like(running)
            arrays["running_lengths"] = np.full_like(running, np.nan)
    record = {"counted": record["episodes"], "counted_at": record["steps"]} | record
    if lineage := record["hooks"].get(LINEAGE):
        record["changes"] = lineage["stages"][-1]["settings"]
    for old, new in _RENAMED.items():
        arrays = {new + k.removeprefix(old) if k.startswith(old) else k: arrays[k] for k in arrays}
    means = {k: np.array(v, float) for k, v in {RETURN: returns, **measures}.items()}
    arrays |= named_arrays({"recent": {"means": means}})
    return {k: v for k, v in record.items() if k not in ("area", "area_steps")}, arrays


def completed(saved: Mapping[str, np.ndarray], new: Arrays) -> Arrays:
    """What has been added to a run's state since it was saved is as in a `new` run."""
    arrays = {name: new[name] for name in new if _ADDED_LATER.search(name)} | dict(saved)
    for name in (name for name in new if name.startswith("recent.means.")):
        # Formats 1 to 3 have no empty slots.
        arrays[name] = np.concatenate([new[name], arrays[name]])[-len(new[name]) :]
    return arrays


def migrated_replay(arrays: Arrays) -> Arrays:
    """Format 2 has DQN's whole distributions, of which its buffer keeps the rate."""
    if (logits := arrays.get("steps.behaviour.logits")) is None:
        return arrays
    return arrays | {"steps.behaviour": np.asarray(epsilon_of(Categorical(jnp.asarray(logits))))}


def require_whole_config(path: Path) -> None:
    """A folder of format 1 has no backup, so only a truncation can be noticed."""
    text = path.read_bytes().rstrip(b"\0")
    if not text.endswith(b"\n") or _LAST_SETTING not in read_layer(path):
        last = (text.splitlines() or [b""])[-1].decode(errors="replace").strip()
        raise InputError(
            f"{path} was cut short: it ends at {last[:60]!r}, where a whole one ends with "
            f"{_LAST_SETTING} and a line break. Restore it from a copy."
        )


def read_orbax_arrays(checkpoint: Path) -> Arrays:
    """Those of format 1. Each is a Zarr array in an OCDBT store.

    Orbax merges each process's store into one. Under a path with brackets it found none to merge,
    so the store that is always whole is that of the process which wrote it.
    """
    import tensorstore  # Late, as only old runs need it.

    stores = sorted((checkpoint / "arrays").glob("ocdbt.process_*"))
    with tempfile.TemporaryDirectory() as scratch:
        # TensorStore does not take every name that a folder can have.
        link = Path(scratch, "store")
        link.symlink_to(stores[0].absolute())
        store = {"driver": "ocdbt", "base": {"driver": "file", "path": f"{link}/"}}
        keys = [key.decode() for key in tensorstore.KvStore.open(store).result().list().result()]

        def read(name: str) -> np.ndarray:
            spec = {"driver": "zarr", "kvstore": store | {"path": f"{name}/"}}
            return tensorstore.open(spec, read=True).result().read().result()

        names = [key.removesuffix("/.zarray") for key in keys if key.endswith("/.zarray")]
        return {name: read(name) for name in names}
