"""The stochastic primal-dual method."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.progress import progress_bar
from pycal.errors import InputError
from pycal.simulation.features import Mixture, OccupationFeatures, PairFeatures, per_state
from pycal.simulation.gradients import Oracle, Point
from pycal.simulation.schedules import Adaptive, Paper
from pycal.simulation.scores import regret
from pycal.simulation.task import Task

_CHECKPOINTS = 50


@dataclass(frozen=True, eq=False)
class Learned:
    """What `learn` returns.

    Attributes:
        policy: A table for `PairFeatures`, and a `MixturePolicy` for `Mixture`.
        point: The averaged θ, λ and w, as `theta`, `values` and `weights`.
        history: By iteration: `seconds`, and two sampled estimates for the averaged measure.
            `excess` is its worst feature's excess over the expert; `flow_error` is how far it is
            from satisfying the flow constraints, as the value features see them. With known
            dynamics and `PairFeatures`, `regret` is the policy's exact worst-case regret.
    """

    policy: Any
    point: Point = field(repr=False)
    history: pd.DataFrame = field(repr=False)


def learn(
    task: Task,
    occupation: OccupationFeatures | None = None,
    value: Callable[[np.ndarray], Any] | None = None,
    schedule: Adaptive | Paper | None = None,
    *,
    seed: int = 0,
    progress: bool = False,
) -> Learned:
    """Learn a policy that is no worse than the expert on any cost feature, as far as can be.

    Ctrl-C returns what has been learned so far.

    Args:
        task: The simulator, cost features and expert.
        occupation: Features of the measure. With known dynamics the default is one for each pair.
        value: Features of the value function. For `PairFeatures` the default is one for each
            state. A `Mixture` needs none: its measures satisfy the flow constraints already.
        schedule: `Adaptive()` by default.
        seed: The same seed gives the same result.
        progress: Whether to show a bar on a terminal.
    """
    occupation, schedule = occupation or PairFeatures(task), schedule or Adaptive()
    tabular = isinstance(occupation, PairFeatures)
    if value is None and tabular:
        value = per_state(task)
    elif value is None and not isinstance(occupation, Mixture):
        raise InputError("these features need value features, or nothing ties them to the dynamics")
    oracle, started = Oracle(task, occupation, value, np.random.default_rng(seed)), time.monotonic()
    total = schedule.length(oracle)
    means: list[Any] = [*oracle.start, 0.0, 0.0]
    mass, rows = 0.0, []
    with progress_bar(progress, "learning", total=total) as bar, suppress(KeyboardInterrupt):
        for iteration, step in enumerate(schedule.steps(oracle), start=1):
            mass += step.weight
            parts = zip(means, (*step.point, step.flow_error, step.excess), strict=True)
            means = [mean + step.weight / mass * (part - mean) for mean, part in parts]
            bar.update()
            if iteration % max(total // _CHECKPOINTS, 1) == 0 or iteration == total:
                row = {"iteration": iteration, "seconds": time.monotonic() - started}
                row["excess"] = task.unnormalised(means[4].max())
                row["flow_error"] = np.abs(means[3]).sum()
                if tabular:
                    row["regret"] = regret(task, occupation.policy(means[0])).worst
                rows.append(row)
    point = Point(means[0] / means[0].sum(), means[1], means[2])
    return Learned(occupation.policy(point.theta), point, pd.DataFrame(rows))
