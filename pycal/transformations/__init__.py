"""Reformulations, registered with Pyomo's `TransformationFactory`."""

from pycal.transformations import fix_cross_policy, inner, lifted, mccormick  # noqa: F401
from pycal.transformations.base import add_envelope, replace_products, transformation

__all__ = ["add_envelope", "replace_products", "transformation"]
