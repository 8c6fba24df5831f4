"""What the threads for LU factors gain in projected policy gradient. It needs two idle cores.

    python benchmarks/threads.py [ITERATIONS]

Each run takes the same number of iterations on four windy gridworlds. Only `OMP_NUM_THREADS`
differs, and BLAS keeps to one thread, as it does in a solve. Each time is the best of three runs.
"""

import os
import sys
from itertools import islice

import common
import numpy as np
from threadpoolctl import threadpool_limits

import pycal
from pycal.algorithms.policy_gradient.descent import PolicyGradient
from pycal.algorithms.policy_gradient.feasible_sets import FreeCrossPolicy
from pycal.mdp.stacked import StackedMdp


def descend(stack, start, iterations, threads):
    """Take this many iterations on this many threads, and return the total mismatch."""
    os.environ["OMP_NUM_THREADS"] = str(threads)
    descent = PolicyGradient(
        stack, FreeCrossPolicy(stack.available, 0.2, len(stack.weights)), start
    )
    return [each.mismatches.sum() for each in islice(descent.run(0), iterations)][-1]


def main(iterations=25):
    common.heading("States", "One thread", "Two threads", "Time saved", "Same objective")
    for rows, columns in ((125, 200), (200, 250)):
        mdps = list(pycal.instances.windy(rows, columns, 4, seed=4).mdps.values())
        stack = StackedMdp(mdps)
        start = np.array([np.mean([mdp.expert_policy for mdp in mdps], axis=0)] * (len(mdps) + 1))
        with threadpool_limits(1, "blas"):
            runs = [common.timed(descend, stack, start, int(iterations), n) for n in (1, 2) * 3]
        objectives, seconds = zip(*runs, strict=True)
        one, two = min(seconds[::2]), min(seconds[1::2])
        times = f"{one:.1f} s", f"{two:.1f} s", f"{1 - two / one:.0%}"
        common.row(f"{rows * columns:,}", *times, "yes" if len(set(objectives)) == 1 else "no")


if __name__ == "__main__":
    main(*sys.argv[1:])
