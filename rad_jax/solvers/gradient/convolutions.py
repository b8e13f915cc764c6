"""Keep any network's convolutions out of two traps of XLA's CPU backend.

Inside a loop, a convolution that isn't in NHWC and HWIO layout runs 20 to 50 times slower, and the
gradient of every convolution is in another layout. Under vmap, a batch of kernels becomes a grouped
convolution, which is 8 times slower a run. So on a CPU, the traced program's convolutions are
rewritten. Every other equation, and any program that has none, stays as it is.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array, lax
from jax.custom_batching import sequential_vmap
from jax.extend.core import JaxprEqn

from rad_jax.runtime.devices import on_cpu

T = TypeVar("T")


def fast_on_cpu(function: Callable[[], T]) -> T:
    """The value of `function`, with its convolutions rewritten. It can't be differentiated."""
    if not on_cpu():
        return function()
    traced, shapes = jax.make_jaxpr(function, return_shape=True)()
    values = jax.core.eval_jaxpr(_rewritten(traced.jaxpr), traced.consts)
    return jax.tree.unflatten(jax.tree.structure(shapes), values)


def _rewritten(node: Any) -> Any:  # noqa: ANN401
    """A program, or any parameter of one of its equations, with every convolution replaced."""
    if type(node) is tuple:
        parts = tuple(map(_rewritten, node))
        return node if all(a is b for a, b in zip(parts, node, strict=True)) else parts
    if not hasattr(node, "eqns"):
        return node
    if (inner := getattr(node, "jaxpr", node)) is not node:
        return node if (new := _rewritten(inner)) is inner else node.replace(jaxpr=new)
    equations = list(map(_equation, node.eqns))
    is_same = all(a is b for a, b in zip(equations, node.eqns, strict=True))
    return node if is_same else node.replace(eqns=equations)


def _equation(old: JaxprEqn) -> JaxprEqn:
    if old.primitive is lax.conv_general_dilated_p:
        replacement = jax.jit(sequential_vmap(partial(_in_fast_layout, **old.params)))
        (call,) = jax.make_jaxpr(replacement)(*(v.aval for v in old.invars)).eqns
        return call.replace(invars=old.invars, outvars=old.outvars)
    params = {name: _rewritten(value) for name, value in old.params.items()}
    return (
        old
        if all(params[name] is old.params[name] for name in params)
        else old.replace(params=params)
    )


def _in_fast_layout(
    x: Array, kernel: Array, *, dimension_numbers: lax.ConvDimensionNumbers, **params: object
) -> Array:
    # Each spec lists the batch (or output) axis, the feature axis, and then the spatial axes.
    of_x, of_kernel, of_output = dimension_numbers
    x = x.transpose(of_x[0], *of_x[2:], of_x[1])
    kernel = kernel.transpose(*of_kernel[2:], of_kernel[1], of_kernel[0])
    last = x.ndim - 1
    nhwc, hwio = (0, last, *range(1, last)), (last, last - 1, *range(last - 1))
    # Without the barriers, XLA folds the transposes back in.
    output = lax.conv_general_dilated_p.bind(
        *lax.optimization_barrier((x, kernel)),
        dimension_numbers=lax.ConvDimensionNumbers(nhwc, hwio, nhwc),
        **params,
    )
    order = np.argsort((of_output[0], *of_output[2:], of_output[1]))
    return lax.optimization_barrier(output).transpose(order)
