"""A network of four queues with 100**4 = 10**8 states, which exists only as a simulator.

Jobs of one kind pass through queues 0 and 1, and jobs of the other through 2 and 3. Server A works
on queue 0 or 3, and server B on queue 1 or 2. Bit 0 of the action is A's choice, and bit 1 is B's.

`build()` returns a `pycal.simulation.Task`; examples/queue_from_simulator.py learns from it.
"""

import numpy as np

from pycal import simulation

ARRIVAL = np.array([0.16, 0, 0.16, 0])
SERVICE = np.array([0.7, 0.45, 0.7, 0.45])


class Network:
    def __init__(self, capacity):
        self.capacity = capacity

    def initial(self, count, rng):
        return np.minimum(rng.geometric(0.25, (count, 4)) - 1, self.capacity)

    def step(self, states, actions, rng):
        a, b = actions % 2, actions // 2
        served = np.column_stack([1 - a, 1 - b, b, a])
        done = served * (states > 0) * (rng.random(states.shape) < SERVICE)
        arrived = (rng.random(states.shape) < ARRIVAL) + done[:, [0, 0, 2, 2]] * [0, 1, 0, 1]
        return np.minimum(states - done + arrived, self.capacity)


def congestion(states, actions):
    """One cost feature for each queue, from 0 when it is empty towards 1."""
    return states / (states + 4)


def by_weight(*weights):
    """The policy in which each server takes the queue with the larger weight x length."""

    def policy(states, rng):
        load = states * weights
        return (load[:, 3] > load[:, 0]) + 2 * (load[:, 2] > load[:, 1])

    return policy


def at_random(states, rng):
    return rng.integers(4, size=len(states))


EXPERT = by_weight(1, 3, 1, 3)
BASE_POLICIES = {
    "finishing queues first": by_weight(1, 1000, 1, 1000),
    "entry queues first": by_weight(1000, 1, 1000, 1),
    "first kind first": by_weight(1000, 1000, 1, 1),
    "second kind first": by_weight(1, 1, 1000, 1000),
    "longest queue": by_weight(1, 1, 1, 1),
    "at random": at_random,
}


def build(capacity=99, episodes=2000):
    network = Network(capacity)
    demonstrations = simulation.rollouts(network, EXPERT, episodes=episodes, steps=180)
    return simulation.Task(network, 0.95, congestion, demonstrations)
