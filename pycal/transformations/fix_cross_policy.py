"""The transformation that fixes the cross policy, which makes centrality exact and linear."""

from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks.algebra import pair_table, present_values
from pycal.blocks.centrality import Coupling, share_bounds
from pycal.errors import InputError
from pycal.mdp.checks import checked_policy
from pycal.transformations.base import Reformulation, refuse_options


@pyo.TransformationFactory.register("pycal.fix_cross_policy", doc="Fix pycal's cross policy")
class FixCrossPolicy(Reformulation):
    """Fix π_c, which makes centrality linear. Unfixing the variables undoes it.

    The option `cross_policy` is an array or a table `[state, action]`. Without it, the variables
    are fixed at the values that they hold.
    """

    def _apply_to(self, model: Any, cross_policy: Any = None, **others: Any) -> None:
        refuse_options(others, "cross_policy")
        found = Coupling.all_in(model)
        if not found:
            raise InputError("the model has no centrality block, so no cross policy to fix")
        for coupling in {id(each.centre[0]): each for each in found}.values():
            mdp, policy = coupling.environment.mdp, cross_policy
            if policy is None:
                if any(variable.value is None for variable in coupling.centre):
                    raise InputError("set the model's cross_policy first, or pass cross_policy=")
                policy = pair_table(mdp, present_values(coupling.centre).clip(0))
            values = checked_policy(mdp, policy)[mdp.available]
            lower, upper = np.array([share_bounds(variable) for variable in coupling.centre]).T
            outside = (values < lower - 1e-6) | (values > upper + 1e-6)
            if outside.any():
                pair = outside.argmax()
                raise InputError(
                    f"{coupling.centre[pair].name} is limited to [{lower[pair]:g}, "
                    f"{upper[pair]:g}], so it cannot be fixed at {values[pair]:g}"
                )
            for variable, value in zip(coupling.centre, values.clip(lower, upper), strict=True):
                variable.fix(float(value))
