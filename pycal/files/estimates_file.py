"""`estimates.npz`, in which a problem folder stores what was estimated from its logs."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from pycal._utils.frozen import frozen_array, frozen_matrix
from pycal.estimation.estimates import Estimate, Estimates
from pycal.mdp.dynamics import Dynamics, Endings
from pycal.mdp.mdp import Evidence, Expert

_TABLES = ("shared_cost", "pooled_policy")
_MARKS = ("fingerprint", "estimator", "settings")


def write_estimates(estimates: Estimates, path: Path) -> None:
    """Write the estimates as a NumPy archive.

    The name of each array ends in its environment's position, as in `policy0`. The entry `header`
    holds everything else as JSON: the fingerprint, the notes, the labels and the evidence.
    """
    header: dict[str, Any] = {key: getattr(estimates, key) for key in ("notes", *_MARKS)}
    arrays: dict[str, Any] = {}
    for key in _TABLES:
        if (table := getattr(estimates, key)) is not None:
            arrays[key] = table
    for number, (name, (expert, dynamics, costs)) in enumerate(estimates.environments.items()):
        assert expert.evidence is not None
        entry = {"name": name, "end": expert.end, "evidence": asdict(expert.evidence)}
        header.setdefault("environments", []).append(entry)
        own = {"occupation": expert.occupation, "policy": expert.policy}
        if costs is not None:
            own["costs"] = costs
        if dynamics is not None:
            axes = dynamics.states, dynamics.actions, dynamics.endings.labels
            header["labels"] = [list(map(str, labels)) for labels in axes]
            header["discount"] = dynamics.discount
            moves = sp.hstack([dynamics.transitions, dynamics.endings.probability]).tocoo()
            own |= {"initial": dynamics.initial, "moves": moves.data, "cells": moves.coords}
        arrays |= {f"{key}{number}": array for key, array in own.items()}
    np.savez_compressed(path, header=json.dumps(header).encode(), **arrays)


def read_estimates(path: Path) -> Estimates | None:
    """Read the estimates, or return `None` if the file is damaged, so that they are made afresh."""
    try:
        with np.load(path) as stored:
            header = json.loads(stored["header"].item())
            found = {
                entry["name"]: _estimate(stored, header, number)
                for number, entry in enumerate(header["environments"])
            }
            cost, pooled = map(stored.get, _TABLES)
            marks = (header[key] for key in _MARKS)
            return Estimates(found, cost, pooled, tuple(header["notes"]), *marks)
    except Exception:  # NumPy, zipfile and zlib each have errors of their own
        return None


def _estimate(stored: Any, header: dict[str, Any], number: int) -> Estimate:
    """Read the expert at this position, and its dynamics and costs if those were estimated too."""
    entry = header["environments"][number]
    evidence = Evidence(**entry["evidence"] | {"dropped_states": ()})
    occupation, policy = stored[f"occupation{number}"], stored[f"policy{number}"]
    expert = Expert(occupation, entry["end"], policy, evidence)
    costs = stored.get(f"costs{number}")
    if "labels" not in header:
        return Estimate(expert, None, costs)
    states, actions, endings = map(tuple, header["labels"])
    size, cells = len(states), tuple(stored[f"cells{number}"])
    shape = size * len(actions), size + len(endings)
    moves = sp.csr_array((stored[f"moves{number}"], cells), shape)
    outcomes = frozen_matrix(moves[:, :size]), Endings(endings, frozen_matrix(moves[:, size:]))
    initial = frozen_array(stored[f"initial{number}"])
    dynamics = Dynamics(states, actions, header["discount"], *outcomes, initial)
    return Estimate(expert, dynamics, costs)
