"""Every feature through each interface, beside release 076b048: python speed.py [WORD] [COMMIT].

With a WORD, only the rows whose feature, interface or input contains it are run. The COMMIT `none`
leaves the baseline out. Each job is run once, on one thread, and making its input is not timed. A
command's time includes its start. The known gaps are the jobs that were slowest in that release.
"""

import compileall
import gc
import inspect
import os
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import chdir, nullcontext
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import common
import pyomo.environ as pyo
from large import for_the_worst

import pycal
from pycal import instances, simulation

PYTHON, MODEL, COMMAND = "Python", "Pyomo model", "command line"
EPSILON, CUT_OFF = 0.25, 60  # A command of the release is stopped after this many seconds.
STATE = ["wear", "load"]
LOG = "log.csv --discount 0.9 --column state=wear --column state=load"

INPUTS = {  # The seeds of these are used by no other benchmark.
    "grid-12": lambda: instances.windy(4, 3, 3, seed=109, discount=0.9),
    "grid-30": lambda: instances.windy(5, 6, 3, seed=102, discount=0.95),
    "grid-72": lambda: instances.windy(8, 9, 3, seed=113, discount=0.95),
    "grid-240": lambda: instances.windy(12, 20, 3, seed=103, discount=0.95),
    "grid-1500": lambda: instances.windy(30, 50, 4, seed=104),
    "grid-40000": lambda: instances.windy(160, 250, 4, seed=105),
    "grid-30-x6": lambda: instances.windy(5, 6, 6, seed=106, discount=0.95),
    "grid-30-x24": lambda: instances.windy(5, 6, 24, seed=106, discount=0.95),
    "wear-6": lambda: instances.replacement(6, 3, seed=107),
    "wear-60": lambda: instances.replacement(60, 4, seed=108),
    "random-20": lambda: instances.random_sparse(20, 3, 2, seed=109, features=5),
    "random-100": lambda: instances.random_sparse(100, 3, 2, seed=110, features=20),
    "fishery-8": lambda: instances.fishery(8, 4, seed=111),
    "fishery-30": lambda: instances.fishery(30, 8, seed=112),
    "log-2000": lambda: common.machine_log(2000, 3, 4),
    "log-30000": lambda: common.machine_log(30_000, 6, 10),
    "log-1000000": lambda: common.machine_log(10**6, 10, 30),
    "none": lambda: None,
}
GRIDS, SOLVER_GRIDS, HUGE = "grid-30 grid-1500", "grid-30 grid-240", "grid-30 grid-40000"
SMALL_GRIDS, WEAR = "grid-12 grid-72", "wear-6 wear-60"
FISH, LOGS, LONG_LOGS = "fishery-8 fishery-30", "log-2000 log-30000", "log-2000 log-1000000"


class Job(NamedTuple):
    """`prepare` takes an input, and returns the call to time. A `new` job is not in the release."""

    feature: str
    interface: str
    inputs: str
    prepare: Callable
    new: bool = False
    target: str = ""


def calling(function, *arguments, on=lambda given: given, **settings):
    """Prepare a call of `function` on the input, or on what `on` makes of it."""
    return lambda given: partial(function, on(given), *arguments, **settings)


def solving(method="auto", **settings):
    return calling(pycal.solve, method, **settings)


def command(words, *more, on=lambda given: None):
    """Prepare a command, for which `on` writes the files. Its figures are those that it saves."""

    def prepare(given):
        on(given)
        root = Path(pycal.__file__).parents[1]
        line = [sys.executable, "-P", "-m", "pycal", *words.split(), *more]
        limit = None if root == common.ROOT else CUT_OFF
        return partial(subprocess.run, line, check=True, timeout=limit, capture_output=True)

    return prepare


def estimated(log, **settings):
    return pycal.from_logs(log, 0.9, EPSILON, state=STATE, **settings)


def for_costs(log):
    return estimated(log, cost="spend", objective="cost")


def roughly_solved(problem):
    return pycal.solve(problem, "first-order", time_limit=3)


def experts_as_result(problem):
    """Make a result of any size without a long solve."""
    tables = {
        n: m.table((m.uniform + m.expert) / (1 + m.expert.sum(1, keepdims=True)))
        for n, m in problem.mdps.items()
    }
    tiny = pycal.solve(instances.windy(2, 2), "first-order", epsilon=1)
    return replace(tiny, policies=tables, cross_policy=tables[problem.first.name])


def as_folder(problem):
    pycal.write_problem(problem, "problem")
    return "problem"


def as_result(problem):
    experts_as_result(problem).save("result")
    return "result"


def as_folders(problem):
    return as_folder(problem), as_result(problem)


def as_log(log):
    log.to_csv("log.csv", index=False)
    return "log.csv"


def as_log_and_result(log):
    pycal.solve(estimated(as_log(log), estimator="frequencies"), epsilon=1).save("result")


def as_python_file(problem):
    as_folder(problem)
    build = "def build(): return with_budget(pycal.read_problem('problem'))"
    imports = "import pycal, pyomo.environ as pyo"
    Path("model.py").write_text("\n".join([imports, inspect.getsource(with_budget), build]))


def with_budget(problem):
    """Allow each environment four fifths of its expert's moves down."""
    model, down = pycal.build_model(problem), problem.actions.index("down")
    model.budget = pyo.ConstraintList()
    for name, mdp in problem.mdps.items():
        moves = sum(model.environment[name].occupation[:, "down"])
        model.budget.add(moves <= 0.8 * mdp.expert[:, down].sum())
    return model


def with_integers(problem):
    model = pycal.build_model(problem)
    model.cross_policy.domain = pyo.Binary
    return model


def with_cone(problem):
    model = pycal.build_model(problem)
    squares = sum(each**2 for each in model.environment[problem.first.name].occupation[:, "down"])
    model.spread = pyo.Constraint(expr=squares <= 0.1)
    return model


def transforming(name):
    return lambda p: partial(pyo.TransformationFactory(name).apply_to, pycal.build_model(p))


def loading(problem):
    return partial(roughly_solved(problem).load_into, pycal.build_model(problem))


def studying(problem):
    def study():
        runs = pycal.compare({"grid": problem}, [0.1, 0.3], ["first-order"], out="study").table
        if runs["objective"].isna().any():  # A run that crashes would look quick.
            raise RuntimeError(runs["message"].tolist())

    return study


def evaluating(problem):
    return partial(pycal.evaluate, experts_as_result(problem), problem)


def predicting(log):
    result = pycal.solve(estimated(log, estimator="frequencies"), epsilon=1)
    return partial(result.predict, log)


def simulating(problem):
    sizes = {"episodes": len(problem.states) // 4, "steps": 200}
    return partial(pycal.simulate, problem.first.uniform, problem, problem.first.name, **sizes)


def as_task(problem):
    return simulation.Task.of(problem.replace(cost_class="simplex"), problem.first.name)


def savings(problem):
    estimate = import_module("pycal.studies.savings").estimate_savings
    return estimate(problem, lambda part: {"rule": pycal.simple_rule(part).result})


def later(name):
    """Stand in for a function that the release lacks."""
    return lambda *arguments, **settings: getattr(pycal, name)(*arguments, **settings)


def with_logs(problem):
    """Put 200 simulated episodes of 100 steps in place of each expert."""
    environments = {}
    for name, each in problem.environments.items():
        log = pycal.simulate(each.policy, problem, name, episodes=200, steps=100)
        environments[name] = replace(each, policy=None, demonstrations=log)
    return problem.replace(environments=environments, estimator="frequencies")


def forty_depots():
    vans = runpy.run_path(str(common.ROOT / "examples/van_log.py"))
    vans["DEPOTS"].clear()
    vans["DEPOTS"].update({f"Depot {n}": (1500 + 75 * n, 12) for n in range(40)})
    vans["main"]("log.csv")


def reporting(file, discount, *more, **columns):
    roles = [f"--column={role}={name}" for role, name in columns.items()]
    return command(f"report --out out --discount {discount}", file, *roles, *more)


BUSES = {"environment": "Fleet", "episode": "Bus no", "step": "Month", "state": "Miles on engine"}
VANS = {"environment": "Depot", "episode": "Van", "step": "Month", "state": "Miles"}
SHARED_LOGS = {"buses": "data/bus-engines-log.xlsx", "insulin": "data/logs/insulin.csv.gz"}
INPUTS |= {"40-depots": forty_depots}
INPUTS |= {
    name: partial(os.symlink, common.SHARED / f, Path(f).name) for name, f in SHARED_LOGS.items()
}
INPUTS |= {
    name: partial(common.problem, name, 0.2) for name in ("windy-paper", "windy-700", "windy-7000")
}

# fmt: off
JOBS = [
    Job("auto", PYTHON, GRIDS, solving()),
    Job("first-order", PYTHON, GRIDS, solving("first-order")),
    Job("local", PYTHON, SOLVER_GRIDS, solving("local")),
    Job("mccormick", PYTHON, SOLVER_GRIDS, solving("mccormick")),
    Job("relaxation", PYTHON, SMALL_GRIDS, solving("relaxation")),
    Job("inner", PYTHON, WEAR, solving("inner", on=lambda p: p.replace(discount=0.3))),
    Job("global, for 5 s", PYTHON, "wear-6 grid-30", solving("global", time_limit=5)),
    Job("direct", PYTHON, SOLVER_GRIDS, solving("direct", solver="ipopt"), new=True),
    Job("consensus, 3 rounds", PYTHON, "grid-12 grid-30",
        lambda p: partial(pycal.solve, p, pycal.methods.Consensus(rounds=3))),
    Job("known costs", PYTHON, FISH, solving(epsilon=0.05), new=True),
    Job("worst regret in 5 periods, for 5 s", PYTHON, FISH, new=True, prepare=solving(
        epsilon=0.05, time_limit=5, on=lambda p: p.replace(horizon=5, objective="worst-regret"))),
    Job("group_environments", PYTHON, "grid-30-x6 grid-30-x24",
        calling(later("group_environments"), method="first-order"), new=True),
    Job("sweep", PYTHON, SMALL_GRIDS, calling(pycal.sweep, [0.1, 0.3, 1])),
    Job("compare", PYTHON, SOLVER_GRIDS, studying),
    Job("from_logs, frequencies", PYTHON, LONG_LOGS,
        calling(estimated, on=as_log, estimator="frequencies")),
    Job("from_logs, shared-cost", PYTHON, LOGS, calling(estimated)),
    Job("from_logs, logistic-regression", PYTHON, LOGS,
        calling(estimated, estimator="logistic-regression"), new=True),
    Job("from_logs, gradient-boosting", PYTHON, LOGS,
        calling(estimated, estimator="gradient-boosting"), new=True),
    Job("predict", PYTHON, LONG_LOGS, predicting),
    Job("choose_epsilon", PYTHON, LOGS,
        calling(pycal.choose_epsilon, [0, 0.1, 1], folds=3, on=estimated)),
    Job("bootstrap", PYTHON, LOGS, calling(pycal.bootstrap, samples=2, on=estimated)),
    Job("new_environment_policy", PYTHON, LOGS,
        calling(later("new_environment_policy"), on=estimated), new=True),
    Job("simple_rule", PYTHON, LOGS,
        calling(later("simple_rule"), leaves=4, on=for_costs), new=True),
    Job("estimate_savings", PYTHON, LOGS, calling(savings, on=for_costs), new=True),
    Job("report, with costs", PYTHON, LOGS, calling(pycal.report, "out", on=for_costs), new=True),
    Job("evaluate", PYTHON, GRIDS, evaluating),
    Job("simulate", PYTHON, HUGE, simulating),
    Job("infer_cost", PYTHON, "random-20 random-100", calling(pycal.infer_cost)),
    Job("simulation.learn", PYTHON, "random-20 random-100", calling(simulation.learn, on=as_task)),
    Job("write_problem", PYTHON, HUGE, calling(as_folder)),
    Job("read_problem", PYTHON, HUGE, calling(pycal.read_problem, on=as_folder)),
    Job("Result.save", PYTHON, HUGE, calling(pycal.Result.save, "result", on=experts_as_result)),
    Job("read_result", PYTHON, HUGE,
        calling(lambda f: pycal.read_result(f).policies, on=as_result)),

    Job("build_model", MODEL, GRIDS, calling(pycal.build_model)),
    Job("pycal.mccormick", MODEL, GRIDS, transforming("pycal.mccormick")),
    Job("pycal.lifted", MODEL, SOLVER_GRIDS, transforming("pycal.lifted")),
    Job("pycal.inner", MODEL, GRIDS, transforming("pycal.inner")),
    Job("load_into", MODEL, GRIDS, loading),
    Job("auto, with a budget", MODEL, SMALL_GRIDS, solving(on=with_budget)),
    Job("auto, for the worst", MODEL, SMALL_GRIDS, solving(on=for_the_worst)),
    Job("auto, with a cone", MODEL, "grid-12 grid-30", solving(on=with_cone)),
    Job("auto, with integers, for 5 s", MODEL, WEAR,
        solving(on=with_integers, time_limit=5)),
    Job("sweep, with a budget", MODEL, SMALL_GRIDS,
        calling(pycal.sweep, [0.1, 0.3, 1], on=with_budget)),

    Job("--help", COMMAND, "none", command("--help")),
    Job("solve", COMMAND, "grid-12 grid-1500", command("solve problem --out out", on=as_folder)),
    Job("solve, with a budget", COMMAND, SMALL_GRIDS,
        command("solve model.py --out out", on=as_python_file)),
    Job("solve, from a log", COMMAND, LOGS,
        command(f"solve {LOG} --epsilon 0.1 --method first-order --out out", on=as_log)),
    Job("solve, known costs", COMMAND, FISH,
        command("solve problem --epsilon 0.05 --out out", on=as_folder), new=True),
    Job("sweep", COMMAND, SMALL_GRIDS,
        command("sweep problem --epsilon 0.1,0.3,1 --out sweep", on=as_folder)),
    Job("compare", COMMAND, SOLVER_GRIDS,
        command("compare problem --epsilon 0.1 --method first-order --out study", on=as_folder)),
    Job("evaluate", COMMAND, GRIDS, command("evaluate result problem", on=as_folders)),
    Job("predict", COMMAND, LONG_LOGS, command("predict result log.csv", on=as_log_and_result)),
    Job("export", COMMAND, SOLVER_GRIDS,
        command("export problem model.lp --transform pycal.mccormick", on=as_folder)),
    Job("report", COMMAND, "log-2000", command(f"report {LOG} --out out", on=as_log)),

    Job("known gap: report", COMMAND, "buses", target="33%", prepare=reporting(
        "bus-engines-log.xlsx", 0.97, "--bin=Miles on engine=10000", **BUSES,
        action="Engine replaced")),
    Job("known gap: report", COMMAND, "40-depots", target="60 s", prepare=reporting(
        "log.csv", 0.97, "--bin=Miles=5000", **VANS, action="New engine")),
    Job("known gap: report", COMMAND, "insulin", target="60 s", prepare=reporting(
        "insulin.csv.gz", 0.9, "--column=state=meal", state="glucose")),
    Job("known gap: auto", PYTHON, "windy-paper", solving(), target="50%"),
    Job("known gap: auto", PYTHON, "windy-7000", solving(), target="33%"),
    Job("known gap: load_into", MODEL, "windy-7000", loading, target="20%"),
    Job("known gap: mccormick", PYTHON, "windy-700", solving("mccormick"), target="50%"),
    Job("known gap: shared-cost", PYTHON, "windy-7000",
        calling(pycal.Problem.replace, on=with_logs, estimator="shared-cost"), target="33%"),
]
# fmt: on


def measure(number, name):
    """Return the seconds, the objective and the bound of one job on one input."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if isinstance(given := INPUTS[name](), pycal.Problem) and given.epsilon is None:
            given = given.replace(epsilon=EPSILON)
        call = JOBS[number].prepare(given)
        gc.collect()
        try:
            value, seconds = common.timed(call)
        except subprocess.TimeoutExpired:
            return None, None, None
        value = pycal.read_result("out") if Path("out/summary.json").exists() else value
    if isinstance(getattr(value, "results", None), Mapping):  # A sweep is shown at its least ε.
        value = value.results[min(value.results)]
    figures = (getattr(value, each, None) for each in ("objective", "lower_bound"))
    return seconds, *(each if isinstance(each, float) else None for each in figures)


def measure_all(rows):
    common.load_solvers()
    return [measure(*row) for row in rows]


def main(word="", commit="076b048"):
    os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    rows = [
        (number, name)
        for number, job in enumerate(JOBS)
        for name in job.inputs.split()
        if word in f"{job.feature}, {job.interface}, {name}"
        if name not in SHARED_LOGS or (common.SHARED / SHARED_LOGS[name]).exists()
    ]
    common.heading(
        *("Feature", "Interface", "Input", "Time", "Release's", "Share", "Target"),
        *("Objective", "Release's", "Bound", "Release's"),
    )
    with nullcontext() if commit == "none" else common.checkout(commit) as release:
        for root in filter(None, [release, common.ROOT]):
            compileall.compile_dir(Path(root, "pycal"), quiet=1)
        for batch in (rows[start : start + 12] for start in range(0, len(rows), 12)):
            old = [row for row in batch if release and not JOBS[row[0]].new]
            ours = common.run_in(common.ROOT, "speed", "measure_all", batch)[0]
            theirs = common.run_in(release, "speed", "measure_all", old)[0] if old else []
            for row, now in zip(batch, ours, strict=True):
                show(JOBS[row[0]], row[1], now, theirs[old.index(row)] if row in old else None)


def show(job, name, now, then):
    times = f"{now[0]:.2f} s", "", ""
    if then is not None and then[0] is None:
        times = times[0], f"over {CUT_OFF} s", f"under {now[0] / CUT_OFF:.0%}"
    elif then is not None:
        times = times[0], f"{then[0]:.2f} s", f"{now[0] / then[0]:.0%}"
    figures = (
        each[i] if each and each[i] is not None else "" for i in (1, 2) for each in (now, then)
    )
    common.row(job.feature, job.interface, name, *times, job.target, *figures)


if __name__ == "__main__":
    main(*sys.argv[1:])
