"""The bytes of an exported policy, in each format."""

import importlib.util
import logging
from typing import Any

import jax
import numpy as np

from ...envs import InputError, RunError, describe
from .batched_policy import BatchedPolicy

_OPSET = 21  # onnxruntime has read it since version 1.18.
_CHECKED_ROWS = 8


def as_jax_export(policy: BatchedPolicy) -> bytes:
    """It takes and gives pytrees: `observation -> action`, or with a carry, pairs of them."""

    def act(*arguments: Any) -> Any:
        leaves = policy.function(*jax.tree.leaves(arguments))
        results = jax.tree.structure(policy.results).unflatten(leaves)
        return results if len(results) > 1 else results[0]

    (batch,) = jax.export.symbolic_shape("batch")
    shapes = jax.tree.map(lambda row: row.update(shape=(batch, *row.shape)), policy.arguments)
    exported = jax.export.export(jax.jit(act), platforms=("cpu", "cuda", "rocm", "tpu"))(*shapes)
    return bytes(exported.serialize())


def require_onnx() -> None:
    if not importlib.util.find_spec("jax2onnx"):
        raise InputError(
            "ONNX needs jax2onnx. Install Shoal with its [onnx] extra, or export to a .jax file."
        )


def as_onnx(policy: BatchedPolicy) -> bytes:
    """The model is run before it is returned, and must agree with JAX."""
    import jax2onnx
    import onnx_ir
    from onnx_ir.passes.common import RemoveUnusedNodesPass

    logging.getLogger("onnx_ir").setLevel(logging.ERROR)  # It warns of each type that it infers.
    shapes: Any = [
        jax.ShapeDtypeStruct(("batch", *r.shape), r.dtype) for r in policy.inputs.values()
    ]
    try:
        model: Any = jax2onnx.to_onnx(
            lambda *inputs: tuple(policy.function(*inputs)),
            shapes,
            model_name="policy",
            opset=_OPSET,
            input_names=list(policy.inputs),
            output_names=list(policy.outputs),
            return_mode="ir",
        )
        RemoveUnusedNodesPass()(model)  # Such as the critic's weights.
        data = onnx_ir.to_proto(model).SerializeToString()
        agrees = _agrees_with_jax(data, policy)
    except Exception as error:
        raise RunError(
            f"this network cannot be converted to ONNX ({describe(error)[:300]}). "
            "Export it to a .jax file."
        ) from error
    if not agrees:
        raise RunError("converted to ONNX, this policy acts otherwise. Export it to a .jax file.")
    return data


def _agrees_with_jax(model: bytes, policy: BatchedPolicy) -> bool:
    """On random inputs. One row may differ, as rounding can break a tie between two actions."""
    import onnxruntime

    options, rng = onnxruntime.SessionOptions(), np.random.default_rng(0)
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    inputs = {
        name: rng.integers(
            256 if row.dtype == np.uint8 else 2, size=(_CHECKED_ROWS, *row.shape)
        ).astype(row.dtype)
        for name, row in policy.inputs.items()
    }
    with jax.default_matmul_precision("float32"):
        expected = jax.jit(policy.function)(*inputs.values())
    same_rows = [
        np.isclose(np.asarray(got), want, 1e-3, 1e-3).reshape(_CHECKED_ROWS, -1).all(axis=1)
        for got, want in zip(session.run(None, inputs), expected, strict=True)
    ]
    return np.all(same_rows, axis=0).sum() >= _CHECKED_ROWS - 1
