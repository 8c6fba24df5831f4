"""Reformulations of the model, which are registered with Pyomo's `TransformationFactory`.

| Name | What it makes | Options |
|---|---|---|
| `pycal.mccormick` | The McCormick relaxation | `bounds`: `"paper"` or `"tight"` |
| `pycal.lifted` | The lifted relaxation, which is stronger | `lean`: `False` or `True` |
| `pycal.inner` | An inner approximation | None |
| `pycal.fix_cross_policy` | The exact model for a given cross policy | `cross_policy` |

To write a relaxation of your own, subclass `Reformulation`, call `replace_products` in its
`_apply_to`, and add constraints that every feasible point satisfies.
"""

from pycal.transformations import fix_cross_policy, inner, lifted  # noqa: F401
from pycal.transformations.base import Reformulation, replace_products, transformation
from pycal.transformations.mccormick import add_envelope

__all__ = ["Reformulation", "add_envelope", "replace_products", "transformation"]
