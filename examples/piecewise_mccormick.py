"""A new relaxation, piecewise McCormick as a MILP, in a study beside the built-in ones."""

import sys
from pathlib import Path

import pyomo.environ as pyo

import pycal
from pycal.evaluation import tight_bounds
from pycal.methods import Relaxation
from pycal.transformations import add_envelope, replace_products

MODELS = Path(__file__).parents[1] / "models"
PIECES = 4


@pyo.TransformationFactory.register("piecewise", doc="Piecewise McCormick")
class Piecewise(pyo.Transformation):
    """Choose the piece [k, k + 1] / PIECES in which each π_c(s,a) lies, and bound π_c y by it."""

    def _apply_to(self, model):
        pieces = range(PIECES)
        model.chosen = pyo.Var(model.pairs, pieces, within=pyo.Binary)
        model.choice = constraints = pyo.ConstraintList()
        for pair in model.pairs:
            constraints.add(sum(model.chosen[pair, k] for k in pieces) == 1)
            start = sum(k * model.chosen[pair, k] for k in pieces)
            constraints.add((0, PIECES * model.cross_policy[pair] - start, 1))

        for coupling in replace_products(model):
            block, mdp = coupling.block.relaxation, coupling.environment.mdp
            least, most = tight_bounds(mdp)
            add_envelope(coupling, (least, most))
            block.share = pyo.Var(model.pairs, pieces, within=pyo.NonNegativeReals)  # y · chosen
            block.piecewise = constraints = pyo.ConstraintList()
            for pair, visits in zip(model.pairs, coupling.visits, strict=True):
                limit = most[mdp.states.index(pair[0])]
                for k in pieces:
                    constraints.add(block.share[pair, k] <= limit * model.chosen[pair, k])
                constraints.add(sum(block.share[pair, k] for k in pieces) == visits)
                start = sum(k * block.share[pair, k] for k in pieces)
                constraints.add(PIECES * block.product[pair] >= start)
                constraints.add(PIECES * block.product[pair] <= start + visits)


def main(out="out/piecewise", epsilons=(0.1, 0.3)):
    methods = ["mccormick", Relaxation("piecewise"), Relaxation("pycal.lifted"), "auto"]
    study = pycal.compare([MODELS / "machine_replacement.py"], epsilons, methods, out=out)
    print(study)
    return study


if __name__ == "__main__":
    main(*sys.argv[1:])
