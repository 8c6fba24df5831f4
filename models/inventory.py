"""Inventory control in three stores with different demand.

Each week a store orders, the order arrives, and Poisson demand takes what it can. An order that
would not fit on the shelf is unavailable. Each manager follows an (s, S) rule: at a stock of s or
less, order up to S.

    pycal solve models/inventory.py --epsilon 0.3
"""

import pycal

CAPACITY = 8
STORES = {  # mean weekly demand, s and S
    "airport": (4.0, 4, 8),
    "centre": (2.5, 2, 7),
    "suburb": (1.0, 1, 4),
}


def build():
    return pycal.instances.inventory(CAPACITY, stores=STORES)
