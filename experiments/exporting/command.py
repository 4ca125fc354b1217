"""`export`: write a run's policy, with its normaliser and action bounds, as one file."""

import dataclasses
import logging
from pathlib import Path
from typing import NamedTuple

import flax.linen as nn
import jax

from ...configs import WhichPolicy, user_path
from ...envs import InputError
from ..experiment import make_agent
from ..loading import Saved, read_saved_policy
from ..runs.files import write_atomically
from . import formats
from .batched_policy import BatchedPolicy
from .options import FIELDS


class ExportResult(NamedTuple):
    """What `export` returns."""

    path: Path
    policy: WhichPolicy
    step: int
    inputs: dict[str, str]
    outputs: dict[str, str]
    """The types and shapes of both, in order and by name, as in float32[batch, 4]."""


def export(
    run: str | Path,
    *,
    out: str | Path = "policy.onnx",
    policy: WhichPolicy | str = "best",
    network: nn.Module | None = None,
) -> ExportResult:
    """Write a policy that runs without Shoal, as `shoal export` does. `out` is replaced.

    `policy` and `network` are as for `load`, whose likeliest actions the file gives for a batch.

    Raises:
        InputError: A setting or file is wrong.
        RunError: The network cannot be converted. Nothing has been written.
    """
    path = user_path(FIELDS["out"].parse("out", out))
    if (suffix := path.suffix.lower()) not in (".onnx", ".jax") or path.is_dir():
        raise InputError(f"out must name an .onnx or a .jax file, not {str(out)!r}.")
    if suffix == ".onnx":
        formats.require_onnx()
    saved = read_saved_policy(run, policy, network)
    batched = BatchedPolicy.of(_in_float32(saved) if suffix == ".onnx" else saved)
    data = formats.as_onnx(batched) if suffix == ".onnx" else formats.as_jax_export(batched)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another --out.") from error
    inputs, outputs = (
        {name: _described(row) for name, row in rows.items()}
        for rows in (batched.inputs, batched.outputs)
    )
    return ExportResult(path, saved.which, saved.step, inputs, outputs)


def _in_float32(saved: Saved) -> Saved:
    if (network := saved.config.network).dtype == "float32":
        return saved
    logging.getLogger("shoal").warning(
        "ONNX's CPU runtime has no %s, so the file computes in float32", network.dtype
    )
    config = dataclasses.replace(
        saved.config, network=dataclasses.replace(network, dtype="float32")
    )
    return saved._replace(config=config, agent=make_agent(config, saved.spaces))


def _described(row: jax.ShapeDtypeStruct) -> str:
    return f"{row.dtype}[{', '.join(['batch', *map(str, row.shape)])}]"
