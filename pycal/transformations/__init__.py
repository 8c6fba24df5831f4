"""Reformulations, registered with Pyomo's `TransformationFactory`."""

from pycal.transformations import fix_cross_policy, inner, lifted  # noqa: F401
from pycal.transformations.base import Reformulation, replace_products, transformation
from pycal.transformations.mccormick import add_envelope

__all__ = ["Reformulation", "add_envelope", "replace_products", "transformation"]
