"""The command line: arguments and printing only."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pycal
from pycal.blocks.model import problem_of
from pycal.files.read import read_cost
from pycal.files.results import check_result_folder, holds_policies
from pycal.files.source import read_source
from pycal.methods import METHODS, Consensus
from pycal.solvers import installed_solvers
from pycal.solving.export import export
from pycal.solving.method import find_method
from pycal.studies.tradeoff import check_sweep_folder

_SOURCE = "a problem folder, or a Python file whose build() returns a problem or a model"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0 with feasible policies, 1 without, 2 for bad input."""
    options = _parser().parse_args(arguments)
    try:
        return options.command(options)
    except pycal.InputError as error:
        print(f"pycal: error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"pycal: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("pycal: interrupted", file=sys.stderr)
        return 1


def _solve(options: Any) -> int:
    if (options.source is None) == (options.site is None):
        raise pycal.InputError("give either a SOURCE or --site folders")
    if options.out is not None:
        check_result_folder(options.out)
    remote = options.site or options.scheduler
    method = find_method(options.method or ("consensus" if remote else "auto"))
    if remote and not isinstance(method, Consensus):
        raise pycal.InputError("--site and --scheduler go with the method consensus")
    if options.scheduler and isinstance(method, Consensus):
        method = method.on(options.scheduler)
    solve, source = (pycal.solve_sites, options.site) if options.site else (pycal.solve, None)
    settings = {name: getattr(options, name) for name in ("epsilon", "time_limit", "gap")}
    source = source or read_source(options.source)
    result = solve(source, method, options.solver, progress=True, **settings)
    if options.out is None:
        note = "Not saved: give --out DIR to keep it"
    elif not result.policies and holds_policies(options.out):
        note = f"Not saved: {options.out} keeps its earlier policies"
    else:
        result.save(options.out)
        note = f"Saved in {options.out}"
    print(f"{result}\n\n{note}")
    return 0 if result.policies else 1


def _evaluate(options: Any) -> int:
    result, problem = pycal.read_result(options.result), problem_of(read_source(options.source))
    cost = options.cost and read_cost(options.cost, problem)
    settings = {"weights": options.weights, "goal": options.goal, "cap": options.cap}
    print(pycal.evaluate(result, problem, cost=cost, **settings))
    return 0


def _sweep(options: Any) -> int:
    check_sweep_folder(options.out)
    arguments = read_source(options.source), options.epsilon, options.method, options.solver
    sweep = pycal.sweep(*arguments, time_limit=options.time_limit, gap=options.gap, progress=True)
    sweep.save(options.out)
    print(f"{sweep}\n\nSee {options.out / 'report.html'}")
    return 0 if sweep.scores else 1


def _compare(options: Any) -> int:
    arguments = options.source, options.epsilon, options.method, options.solver
    study = pycal.compare(*arguments, out=options.out, time_limit=options.time_limit, progress=True)
    print(f"{study}\n\nSee {options.out / 'report.html'}")
    return 0 if study.table["objective"].notna().any() else 1


def _export(options: Any) -> int:
    export(read_source(options.source), options.file, options.epsilon, options.transform)
    print(f"Wrote {options.file}")
    return 0


def _solvers(_: Any) -> int:
    for solver in installed_solvers():
        kinds = [k for k in ("linear", "integer", "conic", "nonlinear") if k in solver.kinds]
        reach = (" (globally)" if solver.is_global else " (locally)") * ("nonlinear" in kinds)
        print(f"{solver.name:<14}{solver.version():<16}{', '.join(kinds)}{reach}")
    return 0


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
    epsilon = "how far each policy may be from the cross policy, from 0 to 1"

    def command(function: Any, summary: str) -> Any:
        own = commands.add_parser(function.__name__[1:], help=summary, description=summary)
        own.set_defaults(command=function)
        return own.add_argument

    def add_solving(add: Any, method: str | None) -> None:
        add("--method", default=method, metavar="M", help=methods)
        add("--solver", metavar="S", help="the solver of the method's main problem")
        add("--time-limit", type=float, metavar="T", help="seconds for each solve")
        add("--gap", type=float, default=1e-4, help="the gap that counts as optimal (0.0001)")

    add = command(_solve, "learn the policies, print a summary and save the result")
    add("source", nargs="?", metavar="SOURCE", help=_SOURCE)
    add("--epsilon", type=float, metavar="E", help=epsilon)
    add_solving(add, None)
    add("--out", type=Path, metavar="DIR", help="where to save the result")
    add("--site", action="append", metavar="DIR", help="a folder that only its own worker reads")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, in place of a local cluster")

    add = command(_evaluate, "score every saved policy in every environment of SOURCE")
    add("result", metavar="RESULT", help="a result folder")
    add("source", metavar="SOURCE", help=_SOURCE)
    add("--goal", action="append", metavar="STATE", help="count the steps to it; may be repeated")
    add("--cap", type=int, default=2000, help="the most steps that are counted (2000)")
    add("--cost", type=Path, metavar="FILE", help="a CSV file: [environment], state, action, cost")
    add("--weights", type=_numbers, metavar="W,...", help="one for each environment (equal)")

    add = command(_sweep, "solve for several values of epsilon, and write a report")
    add("source", metavar="SOURCE", help=_SOURCE)
    add("--epsilon", type=_numbers, required=True, metavar="E,...", help=epsilon)
    add_solving(add, "auto")
    add("--out", type=Path, required=True, metavar="DIR", help="for sweep.csv and report.html")

    add = command(_compare, "run a solver study, or resume one")
    add("source", nargs="+", metavar="SOURCE", help=_SOURCE)
    add("--epsilon", type=_numbers, required=True, metavar="E,...", help=epsilon)
    add("--method", type=_names, required=True, metavar="M,...", help=methods)
    add("--solver", type=_names, metavar="S,...", help="by default each method's own")
    add("--time-limit", type=float, default=60.0, metavar="T", help="seconds for each run (60)")
    add("--out", type=Path, required=True, metavar="DIR", help="for runs.csv and report.html")

    add = command(_export, "write the model for another solver")
    add("source", metavar="SOURCE", help=_SOURCE)
    add("file", metavar="FILE", help="ending in .lp, .mps or .nl")
    add("--epsilon", type=float, metavar="E", help=epsilon)
    add("--transform", metavar="NAME", help="such as pycal.mccormick or pycal.lifted")

    command(_solvers, "list the solvers found, their versions, and what each can solve")
    return parser
