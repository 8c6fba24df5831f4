"""The method `consensus`, for one problem or for sites that keep their data."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from os import PathLike
from typing import Any

import numpy as np

from pycal._utils.labels import positions
from pycal.data import Result
from pycal.data.result import RESOLUTION
from pycal.engine.incumbent import Incumbent
from pycal.engine.job import Job, required_epsilon
from pycal.engine.method import METHODS, Method, describe, find_method
from pycal.engine.monitor import Monitor
from pycal.engine.scale import objective_unit
from pycal.engine.solve import conclude
from pycal.errors import InputError, count, number, one_of
from pycal.methods.consensus.admm import choose_centre, negotiate
from pycal.methods.consensus.cluster import SchedulerLost, Sites
from pycal.methods.consensus.connection import connect
from pycal.methods.consensus.site import Agreement, Card
from pycal.methods.heuristics.nlp import offer_experts
from pycal.methods.heuristics.tie_breaking import choose_cross_policy
from pycal.solvers import Highs, Ipopt


@METHODS.register
@dataclass(frozen=True)
class Consensus:
    """Consensus ADMM on Dask. Each environment has its own copy of the cross policy.

    Attributes:
        client: A Dask client or a scheduler's address. By default a local cluster is started.
        formulation: `"exact"`, or `"mccormick"` for the paper's LP, whose value is then the bound.
        rounds: The most rounds.
        patience: How many seconds to wait for a worker that can take a site.
    """

    client: Any = field(default=None, repr=False)
    formulation: str = "exact"
    rounds: int = 100
    patience: float = 30

    name = "consensus"

    def __post_init__(self) -> None:
        one_of("formulation", self.formulation, ("exact", "mccormick"))
        count("rounds", self.rounds, least=0)
        number("patience", self.patience)

    def on(self, client: Any) -> "Consensus":
        """These settings on another cluster."""
        return replace(self, client=client)

    def run(self, job: Job) -> str | None:
        job.require_plain(self.name)
        problem = job.problem
        offer_experts(job)
        sources = {name: problem.only(name) for name in problem.mdps}
        workers = min(len(sources), os.cpu_count() or 1)
        unit = max(map(objective_unit, sources.values()))
        with self._sites(job.solver, sources, workers, job.watch) as sites:
            self._negotiate(job.incumbent, job.watch, sites, problem.first, job.epsilon, unit)
        choose_cross_policy(job)
        return None

    @contextmanager
    def _sites(
        self, solver: Any, sources: Mapping, workers: int, watch: Monitor
    ) -> Iterator[Sites]:
        """If the scheduler dies, the block ends, and the watch says so."""
        if solver is not None and getattr(solver, "name", solver) not in ("ipopt", Ipopt.name):
            raise InputError(f"consensus always uses {Ipopt.name}; leave the solver out")
        watch.activity = "reaching the workers"
        with (
            connect(self.client, workers) as client,
            closing(Sites(client, sources, self.patience)) as sites,
        ):
            try:
                yield sites
            except SchedulerLost:
                watch.stopped = "scheduler lost"

    def _negotiate(
        self,
        incumbent: Incumbent,
        watch: Monitor,
        sites: Sites,
        first: Any,
        epsilon: float,
        unit: float,
    ) -> None:
        relaxed = self.formulation == "mccormick"
        sites.agreement = Agreement(first.states, first.actions, relaxed, epsilon, unit)
        watch.solvers |= {each.name: each.version() for each in (Highs(), Ipopt())}
        watch.solvers["distributed"] = version("distributed")
        with watch.solving():
            arguments = first.uniform, sites.agreement, self.rounds
            watch.stopped = negotiate(sites.ask, incumbent, watch, *arguments)


def solve_sites(
    folders: Iterable[str | PathLike],
    method: Method | str = "consensus",
    solver: Any = None,
    *,
    epsilon: float | None = None,
    time_limit: float | None = None,
    gap: float = 1e-4,
    progress: bool = False,
) -> Result:
    """Solve by consensus, with each environment in a problem folder that only a worker reads.

    Only labels, settings, policies and scalars travel. Each site estimates its expert alone.
    A site that is gone for good raises `ConnectionError`. If the scheduler dies, the best policies
    so far are returned. The other arguments are those of `solve`.

    Args:
        folders: Paths as the workers see them. Each holds one environment.
        method: `Consensus`, with any settings.
    """
    method, watch, incumbent = (
        find_method(method),
        Monitor(time_limit, gap),
        Incumbent(gap, RESOLUTION),
    )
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
        cards = sites.ask("card", lambda _: ())
        first = _agreed(dict(zip(paths, cards, strict=True)), with_epsilon=epsilon is None)
        labels = [card.name for card in cards], first.states, first.actions
        epsilon = required_epsilon(first.epsilon if epsilon is None else epsilon)
        incumbent.resolution = min(card.resolution for card in cards)
        method._negotiate(incumbent, watch, sites, first, epsilon, max(card.unit for card in cards))
        weights = [card.weight for card in cards]
        score = choose_centre(sites.ask, incumbent, first.uniform > 0, epsilon, weights)
    if incumbent.best is None and watch.stopped == "interrupted":
        raise KeyboardInterrupt
    if epsilon is None:
        raise ConnectionError(f"the sites were not reached: {watch.stopped}")
    fields = {"method": describe(method), "epsilon": epsilon, "cross_objective": score}
    return conclude(incumbent, watch, labels, fields)


def _agreed(cards: Mapping[str, Card], with_epsilon: bool) -> Card:
    """The first site's card, if all describe parts of one problem."""
    (leader, first), *others = cards.items()
    names = {first.name: leader}
    for path, card in others:
        if names.setdefault(card.name, path) != path:
            raise InputError(f"sites {names[card.name]} and {path} are both called {card.name!r}")
        for setting in ("discount", "cost_class", *["epsilon"] * with_epsilon):
            if getattr(card, setting) != getattr(first, setting):
                raise InputError(f"sites {leader} and {path} differ in {setting}")
        for kind in ("states", "actions"):
            if odd := set(getattr(card, kind)) ^ set(getattr(first, kind)):
                raise InputError(
                    f"sites {leader} and {path} must have the same {kind}, but only one has "
                    f"{min(odd)!r}; list them all in each site's transitions.csv"
                )
        cells = np.ix_(positions(card.states, first.states), positions(card.actions, first.actions))
        for state, action in np.argwhere((card.uniform[cells] > 0) != (first.uniform > 0)):
            pair = f"state {first.states[state]!r}, action {first.actions[action]!r}"
            raise InputError(f"{pair} is available at only one of the sites {leader} and {path}")
    return first
