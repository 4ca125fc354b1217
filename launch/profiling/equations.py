"""Taking a traced function apart, and running the parts."""

from typing import Any

from jax.core import eval_jaxpr
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var
from jax.extend.core.primitives import jit_p

Known = dict[Any, Any]
"""Values, by variable."""


def run(whole: Jaxpr, equations: list[JaxprEqn], known: Known) -> Known:
    """`known`, and all that some of the `whole`'s equations make from it."""
    made = [variable for equation in equations for variable in equation.outvars]
    part = whole.replace(constvars=list(known), invars=[], eqns=equations, outvars=made)
    return known | dict(zip(made, eval_jaxpr(part, list(known.values())), strict=True))


def read(variables: Any, known: Known) -> list[Any]:
    return [each.val if isinstance(each, Literal) else known[each] for each in variables]


def inlined(closed: ClosedJaxpr) -> tuple[Jaxpr, Known]:
    """The same program with each jitted call's equations in its place, and its constants."""
    equations, constants = [], {}

    def expand(call: ClosedJaxpr, inputs: list[Any]) -> list[Any]:
        constants.update(zip(call.jaxpr.constvars, call.consts, strict=True))
        names = dict(zip(call.jaxpr.invars, inputs, strict=True))

        def renamed(variables: Any) -> list[Any]:
            return [v if isinstance(v, Literal) else names.get(v, v) for v in variables]

        for equation in call.jaxpr.eqns:
            if equation.primitive is jit_p:
                made = expand(equation.params["jaxpr"], renamed(equation.invars))
            else:  # New variables, as one function may be called many times.
                made = [Var(variable.aval) for variable in equation.outvars]
                equations.append(equation.replace(invars=renamed(equation.invars), outvars=made))
            names.update(zip(equation.outvars, made, strict=True))
        return renamed(call.jaxpr.outvars)

    outputs = expand(closed, closed.jaxpr.invars)
    return closed.jaxpr.replace(eqns=equations, outvars=outputs), constants
