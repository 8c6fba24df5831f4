"""The command line. It only parses arguments, calls the library and prints."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pycal
from pycal._utils.progress import showing_progress, stage
from pycal._utils.startup import INTERRUPTED, interruptible
from pycal._utils.streams import spell_out_missing_characters
from pycal.blocks.model import problem_of
from pycal.data import OBJECTIVES
from pycal.data.guards import GUARDS, NO_GUARD
from pycal.engine.export import export
from pycal.engine.method import find_method
from pycal.errors import unknown
from pycal.estimation import ESTIMATORS
from pycal.estimation.time_limit import fitting_within
from pycal.files.logs import ROLES
from pycal.files.problem_read import read_cost
from pycal.files.result_folder import check_result_folder, holds_policies
from pycal.files.source import OF_ANY_PROBLEM, is_log, read_source
from pycal.files.spreadsheets import Wanted, read_table, write_csv
from pycal.logs.prediction import wanted_columns
from pycal.logs.state_encoding import Layout
from pycal.methods import METHODS, Consensus
from pycal.solvers import installed_solvers
from pycal.studies.benchmark.comparison import named_sources
from pycal.studies.sweeps import check_sweep_folder

_LEAST_SOLVING_SECONDS = 1.0
_SOURCE = "a log file, a problem folder, or a Python file whose build() gives a problem or model"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0 with feasible policies, 1 without, 2 for bad input."""
    spell_out_missing_characters()
    options = _parser().parse_args(arguments)
    try:
        with interruptible(), showing_progress(in_files=True):
            status = options.command(options)
            print(end="", flush=True)  # a closed pipe fails here, and not while Python exits
        return status
    except BrokenPipeError:  # the program that reads the output, such as head, has closed it
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (pycal.InputError, OSError) as error:
        print(f"pycal: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, pycal.InputError) else 1
    except KeyboardInterrupt:
        print(INTERRUPTED, file=sys.stderr)
        return 1


def _solve(options: argparse.Namespace) -> int:
    if (options.source is None) == (options.site is None):
        raise pycal.InputError("give either a SOURCE or --site folders")
    if options.out is not None:
        check_result_folder(options.out)
    for name in (*OF_ANY_PROBLEM, "tee") if options.site else ():
        if getattr(options, name):
            raise pycal.InputError(f"--site takes no --{name}")
    remote, started = options.site or options.scheduler, time.monotonic()
    # A Python file may register the method. Any other source is read once the method is known.
    source = _source(options) if str(options.source).endswith(".py") else options.site
    method = find_method(options.method or ("consensus" if remote else "auto"))
    if remote and not isinstance(method, Consensus):
        raise pycal.InputError("--site and --scheduler go with the method consensus")
    if options.scheduler and isinstance(method, Consensus):
        method = method.on(options.scheduler)
    solve = pycal.solve_sites if options.site else pycal.solve
    settings = {name: getattr(options, name) for name in ("epsilon", "time_limit", "gap")}
    if not options.site:
        source, settings["tee"] = _source(options) if source is None else source, options.tee
    if options.time_limit is not None:  # The limit covers the fit too.
        left = options.time_limit - (time.monotonic() - started)
        settings["time_limit"] = max(left, min(options.time_limit, _LEAST_SOLVING_SECONDS))
    with stage("solving"):
        result = solve(source, method, options.solver, **settings)
    if options.out is None:
        note = "Not saved: give --out DIR to keep it"
    elif not result.policies and holds_policies(options.out):
        note = f"Not saved: {options.out} keeps its earlier policies"
    else:
        with stage("saving"):
            result.save(options.out)
        note = f"Saved in {options.out}"
    print(f"{result}\n\n{note}")
    return 0 if result.policies else 1


def _evaluate(options: argparse.Namespace) -> int:
    with stage("reading the result"):
        result = pycal.read_result(options.result)
    problem = problem_of(_source(options, result.layout))
    cost = options.cost and read_cost(options.cost, problem)
    settings = {"weights": options.weights, "goal": options.goal, "cap": options.cap}
    with stage("evaluating"):
        scores = pycal.evaluate(result, problem, cost=cost, **settings)
    print(scores)
    return 0


def _report(options: argparse.Namespace) -> int:
    check_result_folder(options.out, with_report=True)
    settings = {"epsilon": options.epsilon, "time_limit": options.time_limit}
    source = _source(options)
    with stage("making the report"):
        report = pycal.report(source, options.out, **settings)
    print(f"{report}\n\nSee {options.out / 'report.html'}")
    return 0


def _predict(options: argparse.Namespace) -> int:
    with stage("reading the result"):
        result = pycal.read_result(options.result)
    with stage("predicting"):
        rows = read_table(options.file, Wanted(*wanted_columns(result.layout)))
        predictions = result.predict(rows, options.environment, cross=options.cross)
    write_csv(predictions, sys.stdout)
    chosen = options.cross or options.environment or "environment" in rows
    if not chosen and result.epsilon > 0 and len(result.policies) > 1:
        column = (result.layout or Layout()).name("environment")
        print(f"pycal: there is no column {column}, so this is the cross policy", file=sys.stderr)
    return 0


def _sweep(options: argparse.Namespace) -> int:
    check_sweep_folder(options.out)
    arguments = _source(options), options.epsilon, options.method, options.solver
    settings = {name: getattr(options, name) for name in ("time_limit", "gap", "tee")}
    with stage("sweeping"):
        sweep = pycal.sweep(*arguments, **settings)
    print(sweep)
    with stage("saving"):
        sweep.save(options.out)
    print(f"\nSee {options.out / 'report.html'}")
    return 0 if sweep.scores else 1


def _compare(options: argparse.Namespace) -> int:
    sources, log = named_sources(options.source), _log_settings(options)
    logs = {name: s for name, s in sources.items() if isinstance(s, Path) and is_log(s)}
    changes = {name: log[name] for name in OF_ANY_PROBLEM if name in log}
    if len(log) > len(changes) and not logs:
        raise pycal.InputError("a discount, columns and bins go with a log file")
    for name, source in sources.items():
        if name in logs:
            sources[name] = read_source(source, **log)
        elif changes and isinstance(source, Path):
            sources[name] = read_source(source, **changes)
        elif changes:
            sources[name] = source.replace(**changes)
    arguments = sources, options.epsilon, options.method, options.solver
    names = ("out", "repeats", "jobs", "time_limit", "gap")
    settings = {name: getattr(options, name) for name in names}
    arms = options.arm and dict(options.arm)
    if arms and len(arms) < len(options.arm):
        raise pycal.InputError("two arms have the same name")
    with stage("comparing"):
        study = pycal.compare(*arguments, arms=arms, **settings)
    print(f"{study}\n\nSee {options.out / 'report.html'}")
    return 0 if study.table["objective"].notna().any() else 1


def _export(options: argparse.Namespace) -> int:
    source = _source(options)
    with stage("exporting"):
        export(source, options.file, options.epsilon, options.transform)
    print(f"Wrote {options.file}")
    return 0


def _solvers(_: argparse.Namespace) -> int:
    for solver in installed_solvers():
        kinds = [k for k in ("linear", "integer", "conic", "nonlinear") if k in solver.kinds]
        reach = (" (globally)" if solver.is_global else " (locally)") * ("nonlinear" in kinds)
        print(f"{solver.name:<14}{solver.version():<16}{', '.join(kinds)}{reach}")
    return 0


def _source(options: argparse.Namespace, like: Layout | None = None) -> Any:
    """Read SOURCE. A log is read with the layout `like`, unless the options name columns.

    Naming the cost's column alone keeps that layout.
    """
    earlier: dict[str, Any] = {}
    named = {role.lower() for role, _ in options.column} - {"cost"}
    if like is not None and is_log(options.source) and not named:
        bins = dict.fromkeys(like.columns["state"])
        bins |= {name: each.width or each.edges for name, each in like.bins.items()}
        earlier = {**like.columns, "group": None, "bins": bins, "ends": like.ends}
    with fitting_within(getattr(options, "time_limit", None)):
        return read_source(options.source, **earlier | _log_settings(options))


def _log_settings(options: argparse.Namespace) -> dict[str, Any]:
    """Collect the arguments of `from_logs` from the options that were given."""
    settings: dict[str, Any] = {}
    for role, name in options.column:
        if role.lower() not in ROLES:
            raise unknown("role", role, ROLES)
        settings.setdefault(role.lower(), []).extend(filter(None, [name]))
    bins = {name: edges[0] if len(edges) == 1 else edges or None for name, edges in options.bin}
    others = {"discount": options.discount, "date_format": options.date_format}
    others |= {"bins": bins or None, "ends": options.end}
    others |= {name: getattr(options, name) for name in OF_ANY_PROBLEM}
    settings |= {name: value for name, value in others.items() if value is not None}
    return settings


def _role(text: str) -> tuple[str, str]:
    role, equals, name = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected ROLE=NAME, such as state=Mileage; got {text!r}")
    return role.strip(), name.strip()


def _bin(text: str) -> tuple[str, list[float]]:
    name, equals, numbers = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=WIDTH, such as Mileage=5000; got {text!r}")
    return name, _numbers(numbers) if numbers.strip() else []


def _arm(text: str) -> tuple[str, tuple[str, str | None]]:
    name, equals, way = text.partition("=")
    if not equals or ":" in name:  # the arm has no name, and any "=" belongs to a setting
        name = way = text
    method, _, solver = way.partition(",")
    return name.strip(), (method.strip(), solver.strip() or None)


def _names(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers such as 1,0.5; got {text!r}") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pycal", description=pycal.__doc__)
    parser.add_argument("--version", action="version", version=f"pycal {pycal.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    methods = ", ".join(sorted(METHODS.classes)) + "; settings follow as :key=value"
    bins = "a width; or edges, as NAME=0,10; or no bins, as NAME="
    gap = "the gap that counts as optimal (0.0001)"
    epsilon = "how far each policy may be from the cross policy, from 0 to 1"

    def command(function: Callable, summary: str) -> Callable:
        own = commands.add_parser(function.__name__[1:], help=summary, description=summary)
        own.set_defaults(command=function)
        return own.add_argument

    def add_source(add: Callable, count: str | None = None) -> None:
        add("source", nargs=count, metavar="SOURCE", help=_SOURCE)
        repeated: dict[str, Any] = {"action": "append", "default": []}
        add("--discount", type=float, metavar="G", help="for a log: the discount of one step")
        roles = f"once for each column, and so for each state column: {', '.join(ROLES)}"
        add("--column", type=_role, metavar="ROLE=NAME", help=roles, **repeated)
        add("--bin", type=_bin, metavar="NAME=WIDTH", help=bins, **repeated)
        add("--end", action="append", metavar="STATE", help="a state that ends an episode")
        add("--estimator", metavar="NAME", help=", ".join(ESTIMATORS.classes))
        add("--objective", metavar="NAME", help=", ".join(OBJECTIVES.classes))
        add("--horizon", type=int, metavar="T", help="the number of periods, if it is finite")
        add("--guard", metavar="NAME", help=", ".join([*GUARDS.classes, NO_GUARD]))
        add("--date-format", metavar="FORMAT", help="how dates are logged, such as %%d/%%m/%%Y")

    def add_solving(add: Callable, method: str | None) -> None:
        add("--method", default=method, metavar="M", help=methods)
        add("--solver", metavar="S", help="the solver of the method's main problem")
        add("--time-limit", type=float, metavar="T", help="the most seconds to fit and to solve")
        add("--gap", type=float, default=1e-4, help=gap)
        add("--tee", action="store_true", help="print each solver's log")

    add = command(_report, "learn policies from logs, validate them, and write a policy report")
    add_source(add)
    add("--epsilon", type=float, metavar="E", help=f"{epsilon}; by default chosen on held-out data")
    add("--time-limit", type=float, metavar="T", help="the most seconds for each fit or solve")
    add("--out", type=Path, required=True, metavar="DIR", help="where to save the report")

    add = command(_solve, "learn the policies, print a summary and save the result")
    add_source(add, "?")
    add("--epsilon", type=float, metavar="E", help=epsilon)
    add_solving(add, None)
    add("--out", type=Path, metavar="DIR", help="where to save the result")
    add("--site", action="append", metavar="DIR", help="a folder that only its own worker reads")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, in place of a local cluster")

    add = command(_predict, "print a policy's probabilities for each row of FILE, as CSV")
    add("result", metavar="RESULT", help="a result folder")
    add("file", type=Path, metavar="FILE", help="a table with the state columns, as logged")
    add("--environment", metavar="NAME", help="use its policy, whatever the rows' environment")
    add("--cross", action="store_true", help="use the cross policy, whatever the rows' environment")

    add = command(_evaluate, "score every saved policy in every environment of SOURCE")
    add("result", metavar="RESULT", help="a result folder")
    add_source(add)
    add("--goal", action="append", metavar="STATE", help="a state to count steps to; repeatable")
    add("--cap", type=int, default=2000, help="the most steps that are counted (2000)")
    add("--cost", type=Path, metavar="FILE", help="costs to use, in the form of costs.csv")
    add("--weights", type=_numbers, metavar="W,...", help="one weight for each environment")

    add = command(_sweep, "solve for several values of epsilon, and write a report")
    add_source(add)
    add("--epsilon", type=_numbers, required=True, metavar="E,...", help=epsilon)
    add_solving(add, "auto")
    add("--out", type=Path, required=True, metavar="DIR", help="where to save the sweep")

    add = command(_compare, "run a solver study or resume one; a SOURCE may be suite:small")
    add_source(add, "+")
    add("--epsilon", type=_numbers, required=True, metavar="E,...", help=epsilon)
    add("--arm", type=_arm, action="append", metavar="[NAME=]M[,S]", help="a method and a solver")
    add("--method", type=_names, metavar="M,...", help=f"in place of arms: {methods}")
    add("--solver", type=_names, metavar="S,...", help="solvers to run with each method")
    add("--repeats", type=int, default=1, metavar="N", help="seeds to try for each run (1)")
    add("--jobs", type=int, default=1, metavar="N", help="runs at once, with one thread each (1)")
    add("--time-limit", type=float, default=60.0, metavar="T", help="seconds for each run (60)")
    add("--gap", type=float, default=1e-4, help=gap)
    add("--out", type=Path, required=True, metavar="DIR", help="where to save the study")

    add = command(_export, "write the model for another solver")
    add_source(add)
    add("file", metavar="FILE", help="the file to write, ending in .lp, .mps or .nl")
    add("--epsilon", type=float, metavar="E", help=epsilon)
    add("--transform", metavar="NAME", help="a transformation, such as pycal.mccormick")

    command(_solvers, "list the solvers found, their versions, and what each can solve")
    return parser
