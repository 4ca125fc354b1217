import jax
import jax.numpy as jnp
import numpy as np
import pytest
from batches import sharded
from jax.sharding import Mesh, PartitionSpec

from shoal.agents import conjugate_gradient
from shoal.agents.parts.conjugate_gradient import conjugate_gradients

pytestmark = pytest.mark.usefixtures("x64")


def system(seed, size=12):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(40, size))
    return rows, rows.T @ rows, rng.normal(size=size)


def solve(a, b, **options):
    return conjugate_gradient(lambda v: a @ v, b, **{"max_steps": 50, "tolerance": 1e-13} | options)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_matches_a_dense_solve(wrap, scale):
    _, a, b = system(0)
    np.testing.assert_allclose(
        wrap(solve)(a, b * scale).x, np.linalg.solve(a, b) * scale, rtol=1e-9
    )


def test_solves_pytrees():
    solution = conjugate_gradient(
        lambda v: {"a": 2 * v["a"], "b": 4 * v["b"]}, {"a": jnp.ones(2), "b": jnp.ones((1, 1))}
    )
    np.testing.assert_allclose(solution.x["a"], [0.5, 0.5])
    np.testing.assert_allclose(solution.x["b"], [[0.25]])


def test_exits_after_as_many_steps_as_there_are_distinct_eigenvalues():
    assert solve(np.diag([1.0, 1, 3, 3, 7, 7]), np.arange(1.0, 7), tolerance=1e-10).steps == 3


def test_reports_the_true_residual_when_cut_short():
    _, a, b = system(1)
    x, residual, steps = solve(a, b, max_steps=3)
    assert steps == 3
    np.testing.assert_allclose(residual, np.linalg.norm(b - a @ x) / np.linalg.norm(b))


@pytest.mark.parametrize(("a", "b"), [(np.eye(2), np.zeros(2)), (np.zeros((2, 2)), np.ones(2))])
def test_degenerate_systems_give_zero(a, b):
    np.testing.assert_array_equal(solve(a, b).x, 0)


@pytest.mark.parametrize("transform", ["vmap", "pmap", "shard_map"])
def test_solves_a_different_system_on_each_device(transform):
    _, a, b = (np.stack(part) for part in zip(*map(system, range(4)), strict=True))
    mapped = jax.pmap(solve, backend="cpu") if transform == "pmap" else jax.vmap(solve)
    if transform == "shard_map":
        mesh, each = Mesh(np.array(jax.devices("cpu")), ("i",)), PartitionSpec("i")
        mapped = jax.shard_map(mapped, mesh=mesh, in_specs=each, out_specs=each)
    np.testing.assert_allclose(mapped(a, b).x, np.linalg.solve(a, b[..., None])[..., 0], rtol=1e-8)


@pytest.mark.parametrize("transform", ["shard_map", "pmap", "vmap"])
def test_solves_one_system_whose_rows_are_sharded(transform):
    rows, a, b = system(2)

    def distributed(b, rows, axis_name):
        def product(v):
            return jax.lax.psum(rows.T @ (rows @ v), axis_name)

        return conjugate_gradient(product, b, max_steps=50, tolerance=1e-13).x

    x = sharded(transform, 4, distributed, 0)(b, rows)
    np.testing.assert_allclose(x, np.linalg.solve(a, b), rtol=1e-9)


def test_a_preconditioner_changes_the_steps_and_not_the_solution():
    _, a, b = system(1)
    scale = np.geomspace(1, 1e3, len(b))
    a = scale[:, None] * a * scale
    exact, inverse = np.linalg.solve(a, b), np.linalg.inv(a)
    jacobi = solve(a, b, preconditioner=lambda v: v / np.diag(a), tolerance=1e-11)
    np.testing.assert_allclose(jacobi.x, exact, rtol=1e-8)
    assert jacobi.steps < solve(a, b, tolerance=1e-11).steps
    perfect = solve(a, b, preconditioner=lambda v: inverse @ v, max_steps=1)
    np.testing.assert_allclose(perfect.x, exact, rtol=1e-8)


def test_preconditioned_steps_minimise_over_the_krylov_space():
    _, a, b = system(2)
    basis = [b / np.diag(a)]
    for _ in range(2):
        basis.append(a @ basis[-1] / np.diag(a))
    basis = np.array(basis).T
    best = basis @ np.linalg.solve(basis.T @ a @ basis, basis.T @ b)
    x = solve(a, b, preconditioner=lambda v: v / np.diag(a), max_steps=3).x
    np.testing.assert_allclose(x, best, rtol=1e-8)
    assert x @ a @ x == pytest.approx(x @ b), "TRPO takes its step's length from this"


def test_systems_solved_side_by_side_take_the_steps_that_they_would_alone():
    systems = {"hard": system(3)[1:], "easy": (2 * np.eye(3), np.ones(3))}
    systems |= {"empty": (np.eye(2), np.zeros(2)), "flat": (np.zeros((2, 2)), np.ones(2))}
    together = conjugate_gradients(
        lambda vectors: {name: systems[name][0] @ v for name, v in vectors.items()},
        {name: b for name, (_, b) in systems.items()},
        max_steps=5,
        tolerance=1e-13,
    )
    for name, (a, b) in systems.items():
        alone = solve(a, b, max_steps=5)
        np.testing.assert_allclose(together[name].x, alone.x, rtol=1e-12)
        assert together[name].residual == pytest.approx(alone.residual)
