"""The processes of a run, as one of them sees them. Every rank makes the same calls, in order."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ...agents.parts import all_gather
from ...envs import InputError, RunError
from ..layout import Layout
from ..mesh import along, axis_for_sums, place
from ..stopping import ReportingStop, Stop
from .watchdog import Watchdog

_FOREVER_MS = 10**10  # Time limits are the watchdog's job.


class Group:
    """Barriers and small messages between ranks. `Group()` is that of a run in one process."""

    def __init__(
        self, rank: int = 0, size: int = 1, client: Any = None, watchdog: Watchdog | None = None
    ) -> None:
        self.rank, self.size, self.watchdog = rank, size, watchdog
        self._client, self._messages = client, 0
        self.ranks_here = 1
        """How many of them are on this machine. It is known once they have joined."""

    def arrive(self) -> None:
        """Record that this rank is about to wait, so that a hang is put down to another rank."""
        if self.watchdog:
            self.watchdog.position += 1

    def reporting(self, stop: Stop) -> Stop:
        """`stop`, for long work that asks it at each step, and so shows that it has not hung."""
        return ReportingStop(stop, self.watchdog.note_work) if self.watchdog else stop

    def meet(self) -> None:
        """Wait for every rank."""
        if self.size > 1:
            self._client.wait_at_barrier(self._next_key(), _FOREVER_MS)

    def announce(self, value: Any) -> Any:
        """Rank 0's value, which is small and goes as JSON."""
        if self.size == 1:
            return value
        key = self._next_key()
        if self.rank == 0:
            self._client.key_value_set(key, json.dumps(value))
        return json.loads(self._client.blocking_key_value_get(key, _FOREVER_MS))

    def alike(self, label: str) -> list[int]:
        """The ranks, this one among them, that give the same label of letters and digits."""
        folder = f"{self._next_key()}/{label}/"
        self._client.key_value_set(f"{folder}{self.rank}", "")
        self.meet()
        entries = self._client.key_value_dir_get(folder)
        return sorted(int(key.rpartition("/")[2]) for key, _ in entries)

    def all_see(self, folder: str | None) -> bool:
        """Whether the folder that each rank names is one and the same, as a file in it shows."""
        with contextlib.ExitStack() as cleanup:
            name = None
            if self.rank == 0 and folder:
                with contextlib.suppress(OSError):
                    name = Path(cleanup.enter_context(NamedTemporaryFile(dir=folder)).name).name
            name = self.announce(name)
            sees = bool(name and folder and Path(folder, name).exists())
            return len(self.alike(str(sees))) == self.size and sees

    def require_same(self, facts: Mapping[str, Any], fix: str) -> None:
        """Refuse to go on unless every rank has the facts that rank 0 has."""
        own = json.loads(json.dumps(facts))
        first = self.announce(own)
        for name in first | own:
            if own.get(name) != first.get(name):
                raise InputError(
                    f"{name} is {own.get(name)} here, and {first.get(name)} on rank 0. {fix}"
                )
        self.meet()

    def connect(self, mesh: Mesh) -> None:
        """Open the links now, as gloo gives up on ranks that first use them 30 s apart."""
        self._mesh = mesh
        self._replicate = jax.jit(lambda x: x, out_shardings=NamedSharding(mesh, PartitionSpec()))
        axis_name = axis_for_sums(mesh)
        self._gather = Layout(mesh).program(lambda own: all_gather(own[0], axis_name), 0, None)
        self.meet()
        self.gather(np.zeros(1))  # The groups of a direct sum have links of their own.
        self.whole(place(np.zeros(mesh.size, np.float32), NamedSharding(mesh, along(0))))

    def gather(self, row: np.ndarray) -> np.ndarray:
        """[rank, ...]: every rank's float64 array, bit for bit."""
        if self.size == 1:
            return row[None]
        words, each = np.ascontiguousarray(row).view(np.uint32), self._mesh.size // self.size
        shape, sharding = (self._mesh.size, *words.shape), NamedSharding(self._mesh, along(0))
        self.arrive()
        rows = self._gather(jax.make_array_from_callback(shape, sharding, lambda _: words[None]))
        return np.asarray(rows.addressable_data(0))[::each].view(np.float64)

    def exchange(self, value: Any) -> list[Any]:
        """Every rank's value, which goes as JSON. It takes two all-reduces."""
        if self.size == 1:
            return [value]
        text = json.dumps(value).encode()
        longest = int(self.gather(np.array([len(text)], np.float64)).max())
        # Each size is a program to compile, so the text is padded to a power of two.
        padded = np.frombuffer(text.ljust(max(1 << longest.bit_length(), 1024)), np.float64)
        return [json.loads(row.tobytes()) for row in self.gather(padded)]

    def whole(self, tree: Any) -> Any:
        """A tree of sharded arrays, with every shard at hand."""
        if self.size == 1 or not jax.tree.leaves(tree):
            return tree
        self.arrive()

        def gathered(leaf: jax.Array) -> jax.Array:
            return (leaf if leaf.is_fully_replicated else self._replicate(leaf)).addressable_data(0)

        return jax.tree.map(gathered, tree)

    def require_same_replicas(self, digest: str, update: int) -> None:
        """Compare the hexadecimal hashes of the ranks' parameters."""
        hashes = self.gather(np.array([int(digest[:13], 16)], np.float64))[:, 0]
        if (differs := hashes != hashes[0]).any():
            raise RunError(
                f"by update {update:,}, rank {differs.argmax()}'s parameters differ from rank 0's. "
                "Use one kind of processor for all ranks, and all-reduce whatever an agent's "
                "update takes from its own shard"
            )

    def _next_key(self) -> str:
        self.arrive()
        self._messages += 1
        return f"shoal/messages/{self._messages}"
