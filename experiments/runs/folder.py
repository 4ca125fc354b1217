"""The run folder: its files, its format version, and who may write to it."""

import contextlib
import itertools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...configs import RunConfig, to_yaml
from ...envs import InputError
from . import stored_config
from .files import reading_json, staged_path, write_json
from .location import Location, inside
from .stored_spaces import Spaces

FORMAT = 4
SWEEP_MANIFEST, PBT_ROUNDS, RANKING = "sweep.json", "pbt.json", "ranking.json"


class RunFolder(Location):
    """The paths of one run."""

    manifest: Path = inside("run.json")
    config: Path = inside("config.yaml")
    metrics: Path = inside("metrics.jsonl")
    summary: Path = inside("summary.json")
    curve: Path = inside("curve.png")
    error: Path = inside("error.txt")
    checkpoints: Path = inside("checkpoints")
    tensorboard: Path = inside("tensorboard")
    logs: Path = inside("logs")
    trace: Path = inside("trace")
    policies: Path = inside("policies")
    finish_request: Path = inside("finish")
    """If this file appears, the run finishes as it would at its last step."""

    @staticmethod
    def first_free(config: RunConfig, prefix: str = "") -> "RunFolder":
        """The first runs/<prefix><agent>-<env>-<number> that is not there."""
        stem = re.sub(r"[^\w.-]+", "_", f"{prefix}{config.agent_name}-{config.env.name}")
        paths = (Path("runs") / f"{stem}-{number}" for number in itertools.count(1))
        return RunFolder(next(path for path in paths if not path.exists()))

    @staticmethod
    def default(config: RunConfig, prefix: str = "") -> "RunFolder":
        """The first free folder, which is made at once to reserve it."""
        while True:
            if (folder := RunFolder.first_free(config, prefix)).make(exist_ok=False):
                return folder

    def require_unused(self) -> None:
        """Refuse a folder in which a new run would replace anything."""
        if self.config.exists() and self.manifest.exists():
            raise InputError(
                f"{self.path} already holds a run. "
                f"Go on with --resume={self.quoted}, or choose another --out."
            )
        taken = [self.config, self.metrics, self.summary, self.curve, self.error]
        taken += [self.checkpoints, self.tensorboard, self.policies, self.finish_request]
        taken += [self.path / SWEEP_MANIFEST, *self._logs()]
        try:
            self._read_manifest()  # Alone, it is left by a run that was killed as it began.
        except InputError:
            taken.append(self.manifest)
        if found := next((path for path in taken if path.exists()), None):
            raise InputError(f"a run would overwrite {found}. Choose another --out.")

    def read_config(self) -> RunConfig:
        self.require_run()
        return stored_config.read_config(self.config)

    def require_run(self) -> None:
        if not (self.manifest.is_file() and self.config.is_file()):
            raise InputError(
                f"{self.path} is not a run folder: it lacks run.json or config.yaml. "
                "Give the folder that `shoal train --out` wrote."
            )
        self._read_manifest()

    def spaces(self) -> Spaces | None:
        """Those that it was trained in. A folder of format 1 does not have them."""
        with reading_json(self.manifest, 'Restore it, or delete its "spaces".', FORMAT) as manifest:
            stored = manifest.get("spaces")
            return None if stored is None else Spaces.from_json(stored)

    def parent(self) -> dict[str, Any]:
        """What it has recorded of the run that it started from; empty if there was none."""
        return self._read_manifest().get("parent") or {}

    def module_hashes(self) -> list[dict[str, str]]:
        """Those of the user's modules, for each version of them that has trained it."""
        launches = self._read_manifest()["launches"]
        each = (launch.get("code", {}).get("modules") for launch in launches)
        return [modules for modules, _ in itertools.groupby(filter(None, each))]

    def outcome(self) -> dict[str, Any]:
        """Its summary, if it has one, with a `status` in any case, and any `error`."""
        summary: dict[str, Any] = {"status": "waiting"}
        with contextlib.suppress(OSError, ValueError, TypeError):
            summary |= json.loads(self.summary.read_bytes())
        if summary["status"] != "finished" and self.error.is_file():
            lines = self.error.read_text(errors="replace").strip().splitlines() or [""]
            summary |= {"status": "failed", "error": re.sub(r"^shoal\.[\w.]+: ", "", lines[-1])}
        return summary

    def configure(self, config: RunConfig) -> Callable[[], None]:
        """Write a new run, or the config with which a saved one goes on. Returns its undoing."""
        if self.config.exists():
            return stored_config.replace_config(self.config, to_yaml(config))
        write_json(self.manifest, {"format": FORMAT, "launches": []})
        stored_config.write_config(self.config, to_yaml(config))
        return self.withdraw

    def record_launch(self, launch: dict[str, Any], facts: dict[str, Any]) -> None:
        """`facts` are further entries of run.json: the `spaces`, and any `parent`."""
        for file in (self.summary, self.error, self.curve, self.finish_request):
            file.unlink(missing_ok=True)  # How the last launch ended no longer holds.
        manifest = self._read_manifest()
        manifest["launches"].append(launch)
        write_json(self.manifest, manifest | {"format": FORMAT} | facts)

    def release(self) -> None:
        """Remove the folder if nothing but its lock was ever put there."""
        if list(self.path.iterdir()) in ([], [self.path / ".lock"]):
            self.withdraw()

    def withdraw(self) -> None:
        """Undo a new run that was refused before its first checkpoint."""
        path, backup = self.path, self.path / stored_config.BACKUP
        for file in (self.config, backup, staged_path(backup), self.manifest, path / ".lock"):
            file.unlink(missing_ok=True)
        for log in self._logs():
            log.unlink(missing_ok=True)
        for folder in (self.logs / "slurm", self.logs, self.checkpoints, path):
            with contextlib.suppress(OSError):
                folder.rmdir()

    def _logs(self) -> list[Path]:
        return [*self.logs.glob("rank-*.log"), *self.logs.glob("slurm/*")]

    def _read_manifest(self) -> dict[str, Any]:
        advice = f'Restore it, or put {{"format": {FORMAT}, "launches": []}} in it.'
        with reading_json(self.manifest, advice, FORMAT) as manifest:
            return manifest | {"launches": list(manifest["launches"])}
