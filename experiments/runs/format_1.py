"""Reading the checkpoints of format 1, whose arrays Orbax wrote."""

import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np


def read_arrays(checkpoint: Path) -> dict[str, np.ndarray]:
    """Each array is a Zarr array in an OCDBT store.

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
        arrays = {name: read(name) for name in names}
    return arrays | {"discounted_returns": np.zeros_like(arrays["running_returns"])}


def migrated_record(record: dict[str, Any]) -> dict[str, Any]:
    """The same record in today's form."""
    new, recent = dict(record), record["recent_returns"]
    noise, signal, pace = new.pop("noise", 0), new.pop("signal", 0), new.pop("pace", None)
    return new | {
        "episode_return": statistics.fmean(recent) if recent else None,
        "ratio_sums": {"noise_scale": [noise, signal]} if noise or signal else {},
        "hooks": {"adapt": pace} if pace else {},
    }
