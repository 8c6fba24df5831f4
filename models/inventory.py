"""Inventory control in three stores with different demand.

Each week a store orders, the order arrives, and Poisson demand takes what it can. An order that
would not fit on the shelf is unavailable. Each manager follows an (s, S) rule: at a stock of s or
less, order up to S.

    pycal solve models/inventory.py --epsilon 0.3
"""

import numpy as np
from scipy.stats import poisson

import pycal

CAPACITY = 8
STORES = {  # mean weekly demand, s and S
    "airport": (4.0, 4, 8),
    "centre": (2.5, 2, 7),
    "suburb": (1.0, 1, 4),
}


def store(demand, reorder_at, order_up_to):
    size = CAPACITY + 1
    transitions, policy = np.zeros((size, size, size)), np.zeros((size, size))
    for stock in range(size):
        policy[stock, order_up_to - stock if stock <= reorder_at else 0] = 1
        for order in range(size - stock):
            shelf = stock + order
            sold = np.arange(shelf)
            transitions[stock, order, shelf - sold] = poisson.pmf(sold, demand)
            transitions[stock, order, 0] = poisson.sf(shelf - 1, demand)
    return pycal.Environment(transitions, initial=np.arange(size) == 0, policy=policy)


def build():
    return pycal.Problem(
        {name: store(*settings) for name, settings in STORES.items()},
        discount=0.95,
        states=[f"stock{units}" for units in range(CAPACITY + 1)],
        actions=[f"order{units}" for units in range(CAPACITY + 1)],
    )
