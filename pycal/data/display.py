"""How a problem is shown in a notebook."""

import html
from typing import TYPE_CHECKING, Any

import pandas as pd

from pycal._utils.words import some

if TYPE_CHECKING:
    from pycal.data.problem import Problem


def as_notebook_output(content: str) -> str:
    """Wrap HTML so that a notebook does not read labels between dollar signs as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def problem_html(problem: "Problem") -> str:
    """Show a problem's settings, a row for each environment, and its notes."""
    settings = {
        "objective": problem.objective,
        "cost class": problem.cost_class if problem.matches_experts else None,
        "discount": f"{problem.discount:g}",
        "horizon": problem.periods,
        "epsilon": "not set" if problem.epsilon is None else f"{problem.epsilon:g}",
        "guard": problem.guard,
        "states": f"{len(problem.states)}: {some(problem.states)}",
        "actions": f"{len(problem.actions)}: {some(problem.actions)}",
    }
    shown = pd.Series({name: value for name, value in settings.items() if value is not None})
    rows = []
    for name, mdp in problem.mdps.items():
        row: dict[str, Any] = {"environment": str(name), "weight": f"{mdp.weight:g}"}
        row["expert"] = "given" if mdp.has_expert else "none"
        row["dynamics"] = "given"
        if (evidence := mdp.evidence) is not None:
            logs = f"estimated from {evidence.steps:,} steps"
            row["expert"] = "predicted from the others" if evidence.predicted else logs
            row["dynamics"] = "estimated" if evidence.estimated_dynamics else "given"
        costs = None if mdp.costs is None else mdp.costs[mdp.available]
        row["costs"] = "none" if costs is None else f"{costs.min():.4g} to {costs.max():.4g}"
        rows.append(row)
    tables = shown.to_frame().to_html(header=False, border=0)
    tables += pd.DataFrame(rows).to_html(index=False, border=0, max_rows=20)
    return as_notebook_output(tables + "".join(f"<p>{html.escape(n)}</p>" for n in problem.notes))
