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
from ..loading import find_policy, read_policy
from ..policy import Policy
from ..runs.files import write_atomically
from . import onnx_format
from .batched_policy import BatchedPolicy
from .jax_format import as_jax_export
from .options import FIELDS


class ExportResult(NamedTuple):
    """What `export` returns."""

    path: Path
    policy: WhichPolicy
    step: int
    inputs: dict[str, str]
    outputs: dict[str, str]
    """The types and shapes of both, in order and by name, as in float32[batch, 4]."""
    greedy: bool


def export(
    run: str | Path,
    *,
    out: str | Path = "policy.onnx",
    policy: WhichPolicy | str = "last",
    network: nn.Module | None = None,
    greedy: bool | None = None,
) -> ExportResult:
    """Write a policy that runs without Shoal, as `shoal export` does. `out` is replaced.

    `policy`, `network` and `greedy` are as for `load`, whose actions the file gives for a batch.

    Raises:
        InputError: A setting or file is wrong.
        RunError: The network cannot be converted. Nothing has been written.
    """
    path = user_path(FIELDS["out"].parse("out", out))
    if (suffix := path.suffix.lower()) not in (".onnx", ".jax") or path.is_dir():
        raise InputError(f"out must name an .onnx or a .jax file, not {str(out)!r}.")
    if suffix == ".onnx":
        onnx_format.require_onnx()
    stored = find_policy(run, policy)
    loaded = read_policy(stored, network, greedy)
    if suffix == ".onnx":
        batched = BatchedPolicy.of(_in_float32(loaded), "noise")
        data = onnx_format.as_onnx(batched)
    else:
        batched = BatchedPolicy.of(loaded, "key")
        data = as_jax_export(batched)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another --out.") from error
    inputs, outputs = (
        {name: _described(row) for name, row in rows.items()}
        for rows in (batched.file_inputs, batched.outputs)
    )
    return ExportResult(path, stored.which, stored.step, inputs, outputs, loaded.greedy)


def _in_float32(policy: Policy) -> Policy:
    if (network := policy.config.network).dtype == "float32":
        return policy
    logging.getLogger("shoal").warning(
        "ONNX's CPU runtime has no %s, so the file computes in float32", network.dtype
    )
    network = dataclasses.replace(network, dtype="float32")
    config, spaces = dataclasses.replace(policy.config, network=network), policy.spaces
    agent = make_agent(config, spaces)
    return Policy(config, spaces, agent, policy.state, policy.step, policy.greedy)


def _described(row: jax.ShapeDtypeStruct) -> str:
    return f"{row.dtype}[{', '.join(['batch', *map(str, row.shape)])}]"
