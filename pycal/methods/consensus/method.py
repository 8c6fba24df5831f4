"""The method `consensus`, for one problem or for sites that keep their data."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from pycal._utils.labels import positions
from pycal._utils.registry import describe
from pycal.data import Result
from pycal.data.result import RESOLUTION
from pycal.engine.incumbent import Incumbent
from pycal.engine.job import Job, required_epsilon
from pycal.engine.method import METHODS, Method, find_method
from pycal.engine.monitor import Monitor
from pycal.engine.scale import objective_unit
from pycal.engine.solve import conclude
from pycal.errors import InputError, count, number, one_of
from pycal.methods.consensus import admm
from pycal.methods.consensus.cluster import SchedulerLost, Sites
from pycal.methods.consensus.connection import connect
from pycal.methods.consensus.site import Agreement, SiteSettings
from pycal.methods.heuristics import nlp, tie_breaking
from pycal.solvers import Highs, Ipopt, Solver

if TYPE_CHECKING:
    from distributed import Client


@METHODS.register
@dataclass(frozen=True)
class Consensus:
    """The method `"consensus"`: consensus ADMM on Dask, with each environment on a worker.

    ADMM is the alternating direction method of multipliers. Each environment has its own copy of
    the cross policy, and the rounds draw those copies together. The bound is weak. It takes no
    extended model, and needs Dask's `distributed` package.

    Attributes:
        client: A Dask client or a scheduler's address. By default a local cluster is started.
        formulation: `"exact"`, or `"mccormick"` for the paper's LP, whose value is then the bound.
        rounds: The most rounds of ADMM.
        patience: How many seconds to wait for a worker that can take a site.

    Raises:
        InputError: If the formulation is unknown, or `rounds` or `patience` is negative.
    """

    client: "Client | str | None" = field(default=None, repr=False)
    formulation: str = "exact"
    rounds: int = 100
    patience: float = 30

    name = "consensus"
    unaided = True  # It refuses an extended model, even one that pycal could prove infeasible.

    def __post_init__(self) -> None:
        one_of("formulation", self.formulation, ("exact", "mccormick"))
        count("rounds", self.rounds, least=0)
        number("patience", self.patience)

    def on(self, client: "Client | str | None") -> "Consensus":
        """Move these settings to another cluster.

        Args:
            client: A Dask client, a scheduler's address, or `None` for a local cluster.

        Returns:
            A copy of this method that uses that cluster.
        """
        return replace(self, client=client)

    def run(self, job: Job) -> str | None:
        job.require_plain(self.name)
        problem = job.problem
        nlp.offer_experts(job)
        sources = {name: problem.only(name) for name in problem.mdps}
        workers = min(len(sources), os.cpu_count() or 1)
        unit = max(map(objective_unit, sources.values()))
        with self._sites(job.solver, sources, workers, job.watch) as sites:
            agreement = self._agreement(problem.first, job.epsilon, unit)
            with job.watch.solving():
                job.watch.stopped = admm.run_admm(sites, agreement, job.incumbent, job.watch)
        tie_breaking.choose_cross_policy(job)
        return None

    @contextmanager
    def _sites(
        self, solver: Any, sources: Mapping, workers: int, watch: Monitor
    ) -> Iterator[Sites]:
        """Connect to the sites. If the scheduler dies, the block ends and the monitor says so."""
        if solver is not None and getattr(solver, "name", solver) not in ("ipopt", Ipopt.name):
            raise InputError(f"consensus always uses {Ipopt.name}; leave the solver out")
        watch.activity = "reaching the workers"
        with (
            connect(self.client, workers) as client,
            closing(Sites(client, sources, self.patience)) as sites,
        ):
            watch.solvers |= {each.name: each.version() for each in (Highs(), Ipopt())}
            watch.solvers["distributed"] = version("distributed")
            try:
                yield sites
            except SchedulerLost:
                watch.stopped = "scheduler lost"

    def _agreement(self, first: Any, epsilon: float, unit: float) -> Agreement:
        """What the sites agree on, with the labels of the first environment or site."""
        settings = self.formulation == "mccormick", self.rounds, epsilon, unit
        return Agreement(first.states, first.actions, first.uniform, *settings)


def solve_sites(
    folders: Iterable[str | PathLike],
    method: Method | str = "consensus",
    solver: Solver | str | None = None,
    *,
    epsilon: float | None = None,
    time_limit: float | None = None,
    gap: float = 1e-4,
    progress: bool = False,
) -> Result:
    """Solve by consensus ADMM, with each environment in a problem folder that only a worker reads.

    Only labels, settings, policies and scalars travel. Each site estimates its expert alone. If
    the scheduler dies, the best policies so far are returned.

    Args:
        folders: The paths of the folders, as the workers see them. Each holds one environment.
        method: A `Consensus` with any settings, or its name, such as `"consensus:rounds=20"`.
        solver: The sites always use pycal's Ipopt, so this can only be `None` or name Ipopt.
        epsilon: The ε to use in place of the one in the folders, which must otherwise agree.
        time_limit: The seconds after which the best policies so far are returned.
        gap: The relative gap within which a result is optimal.
        progress: Whether to show the objective, the bound and the gap on a terminal.

    Returns:
        The policy of each site and the cross policy, with their objective and any bound.

    Raises:
        InputError: If an argument is wrong, the scheduler cannot be reached, a folder cannot be
            found or read, or the sites differ in their states, actions or settings.
        ConnectionError: If a site is lost and no worker takes it up again.
        KeyboardInterrupt: If Ctrl-C comes before there are any policies.

    Examples:
        >>> import tempfile
        >>> import numpy as np
        >>> import pycal
        >>> stay = np.ones((1, 2, 1))  # one state and two actions
        >>> with tempfile.TemporaryDirectory() as root:
        ...     for name, policy in {"north": [[1, 0]], "south": [[0, 1]]}.items():
        ...         site = {name: pycal.Environment(stay, [1], policy=policy)}
        ...         pycal.write_problem(pycal.Problem(site, discount=0.9), f"{root}/{name}")
        ...     result = pycal.solve_sites([f"{root}/north", f"{root}/south"], epsilon=0.2)
        >>> round(result.objective, 2)
        12.0
    """
    method = find_method(method)
    watch, incumbent = Monitor(time_limit, gap), Incumbent(gap, RESOLUTION)
    paths = [] if isinstance(folders, str | PathLike) else [str(each) for each in folders]
    if not isinstance(method, Consensus) or not paths:
        raise InputError("sites need a list of folders, and the method consensus")
    if epsilon is not None:
        epsilon = required_epsilon(epsilon)
    for path in paths:
        if paths.count(path) > 1 or (method.client is None and not os.path.isdir(path)):
            raise InputError(f"site {path} is given twice, or is not a folder")
    sources, score = dict(zip(paths, paths, strict=True)), None
    labels: tuple = (), (), ()
    with (
        watch.running(incumbent, progress),
        method._sites(solver, sources, len(paths), watch) as sites,
    ):
        reports = sites.ask("settings", lambda _: ())
        first = _agreed(dict(zip(paths, reports, strict=True)), with_epsilon=epsilon is None)
        labels = [site.name for site in reports], first.states, first.actions
        epsilon = required_epsilon(first.epsilon if epsilon is None else epsilon)
        incumbent.resolution = min(site.resolution for site in reports)
        agreement = method._agreement(first, epsilon, max(site.unit for site in reports))
        with watch.solving():
            watch.stopped = admm.run_admm(sites, agreement, incumbent, watch)
        score = admm.choose_cross_policy(sites, incumbent, [site.weight for site in reports])
    if incumbent.best is None and watch.stopped == "interrupted":
        raise KeyboardInterrupt
    if epsilon is None:
        raise ConnectionError(f"the sites were not reached: {watch.stopped}")
    fields = {"method": describe(method), "epsilon": epsilon, "cross_objective": score}
    return conclude(incumbent, watch, labels, fields)


def _agreed(reports: Mapping[str, SiteSettings], with_epsilon: bool) -> SiteSettings:
    """Check that the sites describe parts of one problem, and return the first site's settings."""
    (leader, first), *others = reports.items()
    names = {first.name: leader}
    for path, site in others:
        if names.setdefault(site.name, path) != path:
            raise InputError(f"sites {names[site.name]} and {path} are both called {site.name!r}")
        for setting in ("discount", "cost_class", *["epsilon"] * with_epsilon):
            if getattr(site, setting) != getattr(first, setting):
                raise InputError(f"sites {leader} and {path} differ in {setting}")
        for kind in ("states", "actions"):
            if odd := set(getattr(site, kind)) ^ set(getattr(first, kind)):
                raise InputError(
                    f"sites {leader} and {path} must have the same {kind}, but only one has "
                    f"{min(odd)!r}; list them all in each site's transitions.csv"
                )
        cells = np.ix_(positions(site.states, first.states), positions(site.actions, first.actions))
        for state, action in np.argwhere((site.uniform[cells] > 0) != (first.uniform > 0)):
            pair = f"state {first.states[state]!r}, action {first.actions[action]!r}"
            raise InputError(f"{pair} is available at only one of the sites {leader} and {path}")
    return first
