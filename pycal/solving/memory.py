"""What steps keep with a user's model from one solve to the next, to save time."""

from typing import Any

import pyomo.environ as pyo


class _Memory(dict):
    """A clone or a pickle of the model starts with none."""

    def __reduce_ex__(self, protocol: Any) -> tuple:
        return _Memory, ()


pyo.Block.register_private_data_initializer(_Memory, __name__)


def memory_of(model: Any) -> dict[str, Any]:
    """A step must check that what it finds here still fits the model."""
    return model.private_data()
