"""pycal on real logs, beside a logistic regression and boosted trees: python real_data.py [PART].

PART is `accuracy` (the log-loss of held-out decisions, and the time of a fit) or `size` (time and
memory on large made-up logs). By default both are run. pycal is given no bins or other settings.
"""

import sys
import time
from collections import defaultdict

import common
import numpy as np
import pandas as pd

import pycal


def accuracy():
    real_logs, seconds = common.shared_tool("real_logs"), defaultdict(float)

    def ours(log, task, training):
        started = time.process_time()
        problem = pycal.from_logs(training, log.discount, state=log.state)
        seconds["pycal"] += time.process_time() - started
        if task == "new":
            return pycal.new_environment_policy(problem).predict
        return pycal.solve(problem, epsilon=1).predict

    def timed(baseline):
        def learn(*arguments):
            started = time.process_time()
            predict = baseline(*arguments)
            seconds["baselines"] += time.process_time() - started
            return predict

        return learn

    learners = {"pycal": ours, "logit": timed(real_logs.logit)}
    learners["boosting"] = timed(real_logs.boosting)
    common.heading(
        "Log", "Task", "pycal", "Logistic", "Boosting", "Ratio", "Ratio of fitting times"
    )
    cells = []
    for name, make in real_logs.LOGS.items():
        for task in real_logs.TASKS:
            seconds.clear()
            cells.append(real_logs.table(learners, {name: make}, [task]))
            own, *others = cells[-1].iloc[0]
            figures = (f"{each:.4f}" for each in (own, *others))
            slower = seconds["pycal"] / seconds["baselines"]
            common.row(name, task, *figures, f"{own / min(others):.3f}", f"{slower:.1f}")
    table = pd.concat(cells)
    common.heading("Task", "Mean ratio", "Worst ratio")
    for task, ratios in real_logs.ratio(table["pycal"], table).iterrows():
        common.row(task, *(f"{each:.3f}" for each in ratios))


def made_up(rows, environments, columns, levels):
    """Each column drifts at random, and four actions depend on the first two columns."""
    rng, steps = np.random.default_rng(0), 20
    moves = rng.normal(0, 0.1, (rows // steps, steps, columns)).cumsum(axis=1)
    values = ((rng.random((rows // steps, 1, columns)) + moves) % 1).reshape(rows, columns)
    log = pd.DataFrame(values if levels is None else np.floor(levels * values)).add_prefix("x")
    log["episode"] = np.arange(rows) // steps
    log["environment"] = log["episode"] % environments
    scores = values[:, :2] @ rng.normal(0, 3, (2, 4)) + rng.gumbel(size=(rows, 4))
    log["action"] = (scores + rng.normal(0, 0.5, (environments, 4))[log["environment"]]).argmax(1)
    return log


def fit_and_solve(*shape):
    log = made_up(*shape)
    problem, fitting = common.timed(pycal.from_logs, log, 0.9, state=list(log.filter(like="x")))
    return len(problem.states), fitting, common.timed(pycal.solve, problem, epsilon=1)[1]


def size():
    common.heading("Rows", "Environments", "Columns", "States", "Fit", "Solve", "Peak memory")
    for shape in [(60_000, 6, 3, 17), (60_000, 25, 3, 17), (60_000, 25, 6, None)]:
        (states, *seconds), peak = common.apart(fit_and_solve, *shape)
        common.row(*shape[:3], states, *(f"{each:.1f} s" for each in seconds), f"{peak:.0f} MB")


if __name__ == "__main__":
    parts = {"accuracy": accuracy, "size": size}
    for part in sys.argv[1:] or parts:
        parts[part]()
