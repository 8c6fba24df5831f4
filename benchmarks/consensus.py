"""`consensus` beside the central solve, and the time and traffic of one round."""

import pickle
import time

import common

import pycal
from pycal.methods import Consensus
from pycal.methods.consensus.connection import connect


def accuracy(client):
    common.heading(
        "Problem", "ε", "Formulation", "Central value", "Consensus", "Difference", "Time"
    )
    for name, epsilon, form in (
        ("windy-paper", 0.2, "exact"),
        ("bus-engines", 0.01, "exact"),
        ("windy-paper", 0.2, "mccormick"),
    ):
        problem, field = (
            common.problem(name, epsilon),
            "objective" if form == "exact" else "lower_bound",
        )
        central = getattr(pycal.solve(problem, "local" if form == "exact" else form), field)
        result = pycal.solve(problem, Consensus(client, form))
        value = getattr(result, field)
        common.row(
            name,
            epsilon,
            form,
            central,
            value,
            f"{value / central - 1:+.2%}",
            f"{result.seconds:.0f} s",
        )


def rounds(client, count=4):
    """Bytes are those of the pickled calls and answers, without Dask's own headers."""
    common.heading("Environments", "Time of a round", "Bytes in a round")
    worlds, submit, calls = common.problem("windy-70-x64", 0.2), client.submit, []

    def recording(order, **options):
        future = submit(order, **options)
        calls.append((time.perf_counter(), order, future))
        return future

    client.submit = recording
    for size in (4, 16, 64):
        calls.clear()
        problem = worlds.replace(environments=dict(list(worlds.environments.items())[:size]))
        pycal.solve(problem, Consensus(client, rounds=count + 1))
        proposals = [call for call in calls if b"proximal_step" in pickle.dumps(call[1])]
        seconds = (proposals[-size][0] - proposals[0][0]) / count
        sent = sum(
            len(pickle.dumps(order)) + len(pickle.dumps(f.result()))
            for _, order, f in proposals[-size:]
        )
        common.row(size, f"{seconds:.2f} s", f"{sent:,}")


def main():
    with connect(None, 2) as client:
        accuracy(client)
        rounds(client)


if __name__ == "__main__":
    main()
