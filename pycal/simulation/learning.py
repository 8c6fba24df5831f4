"""The stochastic primal-dual method."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.progress import counting
from pycal.errors import InputError
from pycal.simulation import features
from pycal.simulation.gradients import Oracle, Point
from pycal.simulation.schedules import Adaptive, Paper
from pycal.simulation.scores import regret
from pycal.simulation.task import Task, ValueFeatures

_CHECKPOINTS = 50


@dataclass(frozen=True, eq=False)
class Learned:
    """The policy that `learn` found, and how it got there.

    Attributes:
        policy: A table of states × actions for `PairFeatures`, or a `MixturePolicy` for `Mixture`.
        point: The averaged iterates θ, λ and w, as `theta`, `values` and `weights`.
        history: A row for each checkpoint, with its `iteration`, its `seconds` and two sampled
            estimates for the averaged measure. `excess` is the most by which a feature's total
            exceeds the expert's. `flow_error` is the violation of the flow constraints, as far as
            the value features show it. With `PairFeatures`, `regret` is the policy's exact
            worst-case regret.
    """

    policy: pd.DataFrame | features.MixturePolicy
    point: Point = field(repr=False)
    history: pd.DataFrame = field(repr=False)


def learn(
    task: Task,
    occupation: features.OccupationFeatures | None = None,
    value: ValueFeatures | None = None,
    schedule: Adaptive | Paper | None = None,
    *,
    seed: int = 0,
    progress: bool = False,
) -> Learned:
    """Learn a policy that minimises the worst excess over the expert on any cost feature.

    The method is stochastic primal-dual mirror descent. Ctrl-C returns what has been learned so
    far.

    Args:
        task: The simulator, the cost features and the expert.
        occupation: Features of the occupation measure. With known dynamics the default is one for
            each state-action pair.
        value: Features of the value function, as a function from a batch of states to a matrix
            `[batch, feature]` within [−1, 1]. For `PairFeatures` the default is one for each state.
            A `Mixture` needs none, because its measures already satisfy the flow constraints.
        schedule: The step sizes and the number of iterations. The default is `Adaptive()`.
        seed: The random seed. The same seed gives the same result.
        progress: Whether to show progress on a terminal.

    Returns:
        The policy, the averaged iterates and the history.

    Raises:
        InputError: If needed features are missing, a setting of the schedule is out of range, or
            the simulator or a feature returns the wrong shape or range.

    Examples:
        >>> import pycal
        >>> from pycal.simulation import Adaptive, Task, learn, regret
        >>> task = Task.of(pycal.instances.replacement(levels=3, environments=1, discount=0.5))
        >>> learned = learn(task, schedule=Adaptive(iterations=200, batch=60))
        >>> at_random = [[0.5, 0.5]] * 3
        >>> regret(task, learned.policy).worst < regret(task, at_random).worst / 2
        True
    """
    occupation, schedule = occupation or features.PairFeatures(task), schedule or Adaptive()
    tabular = isinstance(occupation, features.PairFeatures)
    if value is None and tabular:
        value = features.per_state(task)
    elif value is None and not isinstance(occupation, features.Mixture):
        raise InputError("these features need value features, or nothing ties them to the dynamics")
    oracle, started = Oracle(task, occupation, value, np.random.default_rng(seed)), time.monotonic()
    total = schedule.length(oracle)
    # These are running weighted means of θ, λ, w, the flow error and the excess.
    means: list[Any] = [*oracle.start, 0.0, 0.0]
    mass, rows = 0.0, []
    with suppress(KeyboardInterrupt):
        steps = counting("step", schedule.steps(oracle), total, progress)
        for iteration, step in enumerate(steps, 1):
            mass += step.weight
            parts = zip(means, (*step.point, step.flow_error, step.excess), strict=True)
            means = [mean + step.weight / mass * (part - mean) for mean, part in parts]
            if iteration % max(total // _CHECKPOINTS, 1) == 0 or iteration == total:
                row = {"iteration": iteration, "seconds": time.monotonic() - started}
                row["excess"] = task.unnormalised(means[4].max())
                row["flow_error"] = np.abs(means[3]).sum()
                if tabular:
                    row["regret"] = regret(task, occupation.policy(means[0])).worst
                rows.append(row)
    point = Point(means[0] / means[0].sum(), means[1], means[2])
    return Learned(occupation.policy(point.theta), point, pd.DataFrame(rows))
