"""A relaxation and cuts of your own inside branch-and-cut, compared in a study."""

import sys

import pyomo.environ as pyo

import pycal
from pycal.evaluation import tight_bounds
from pycal.methods import Global
from pycal.transformations import add_envelope, replace_products


@pyo.TransformationFactory.register("my.relaxation", doc="McCormick, with tight visits")
class TightEnvelopes(pyo.Transformation):
    """Bound each product π_c y by its McCormick envelope, from the fewest and the most visits."""

    def _apply_to(self, model):
        for coupling in replace_products(model):
            fewest, most = tight_bounds(coupling.environment.mdp)
            add_envelope(coupling, (fewest, most))
            coupling.block.relaxation.fewest = coupling.environment.mdp.by_state(fewest)


def separate(relaxed):
    """Yield the violated cuts μ(s,a) ≥ L(s) (π_c(s,a) − ε), where L is the fewest visits.

    They are valid because μ = y π, with y ≥ L ≥ 0, π ≥ π_c − ε and π ≥ 0.
    """
    for environment in relaxed.environment.values():
        fewest = environment.centrality.relaxation.fewest
        for s, a in environment.mdp.pairs:
            least = fewest[s] * (relaxed.cross_policy[s, a] - relaxed.epsilon)
            if environment.occupation[s, a].value < pyo.value(least) - 1e-6:
                yield environment.occupation[s, a] >= least


def main(out="out/own_search", epsilons=(0.1, 0.2), gap=0.01):
    problems = {"replacement": pycal.instances.replacement(levels=4, environments=3)}
    arms = {
        "my relaxation": Global(relaxation="my.relaxation"),
        "with my cuts": Global(relaxation="my.relaxation", cuts=separate),
        "lifted": Global(relaxation="pycal.lifted"),
    }
    study = pycal.compare(problems, epsilons, arms=arms, time_limit=60, gap=gap, out=out)
    print(study.table[["epsilon", "arm", "objective", "root_bound", "lower_bound", "nodes"]])
    return study


if __name__ == "__main__":
    main(*sys.argv[1:])
