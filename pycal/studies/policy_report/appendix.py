"""The report's last sections, for whoever checks it: the tests, the thin spots and the method."""

import numpy as np
import pandas as pd

from pycal._utils.words import some
from pycal.logs.state_columns import state_columns
from pycal.mdp.dynamics import shares
from pycal.studies.html import Section
from pycal.studies.policy_report.differences import telling_actions
from pycal.studies.policy_report.findings import Report
from pycal.studies.policy_report.summary import NEW_FOLDER, RULE_FOLDER
from pycal.studies.policy_report.wording import amount, percent, state_in_words, table
from pycal.studies.validation.verdicts import LEAST_DIFFERENCE, LEAST_SHARE, comparisons

_MOST_ACTIONS, _FEW_VISITS = 3, 5


def sections(found: Report) -> list[Section]:
    """Return the sections in order."""
    return [_check(found), _validation(found), _rarely_visited(found), _method(found)]


def unit(found: Report) -> str:
    """Return the user's name for what folds and samples keep together."""
    grouped = any(steps.logs.grouped for steps in found.problem.observations.steps.values())
    return found.name("group" if grouped else "episode")


def _check(found: Report) -> Section:
    problem, rows = found.problem, []
    actions = telling_actions(problem)[:_MOST_ACTIONS]
    for name, own in problem.observations.counts().items():
        expected = own.sum(axis=1) @ found.result.policies[name].to_numpy()
        pairs = (each[action] for action in actions for each in (own.sum(axis=0), expected))
        cells = (f"{count:,.0f} ({percent(count / own.sum())})" for count in pairs)
        rows.append((name, f"{own.sum():,.0f}", *cells))
    columns = [found.name("environment"), "Decisions"]
    columns += [
        f"“{problem.actions[a]}” {how}" for a in actions for how in ("as logged", "by the policy")
    ]
    text = "The table shows what each policy would have done in the situations of its own logs."
    return Section("A simple check", text, table(rows, columns))


def _validation(found: Report) -> Section:
    environment = found.name("environment")
    if not found.problem.matches_experts:  # The baselines are judged by how they imitate.
        return Section("Which policy to use where", "\n\n".join(found.advice()))
    rows = []
    for where, choice in {"Known": found.home, "New": found.new}.items():
        compared = comparisons(choice.baselines).groupby("baseline", sort=False) if choice else ()
        for baseline, own in compared:
            cells = []
            for row in own.itertuples():
                ours, theirs, low, high = (amount(x, row.theirs) for x in row[-4:])
                cells.append(f"{row.verdict}: {ours} against {theirs}\n({low} to {high})")
            rows.append((where, baseline, *cells))
    text = (
        "Behaviour cloning copies how often each action was logged in each state, with some "
        f"smoothing. Own cloning uses the logs of one {environment}, and pooled cloning uses all. "
        "Logistic regression and gradient boosting are two standard classifiers. Those baselines "
        "and our policies were all learned from a part of the logs, and tested on the rest: "
        f"another {unit(found)}, or another {environment}.\n\n"
        "Log-loss is the error in predicting single decisions. Occupation mismatch is the error in "
        "where they lead, and is much noisier. Lower is better for both. The table gives our score "
        "against theirs, and a 95% interval for the difference. Ours is better or worse only if "
        f"that interval excludes 0, and the difference is at least {LEAST_SHARE:.0%} of their "
        "score and not negligible in itself, which for the log-loss means at least "
        f"{LEAST_DIFFERENCE:g}."
    )
    columns = [environment, "Baseline", "Log-loss", "Occupation mismatch"]
    text = "\n\n".join([*found.advice(), text] if rows else found.advice())
    made = table(rows, columns, [1, 2, 3]) if rows else None
    return Section("How the policies compare with simpler methods", text, made)


def _rarely_visited(found: Report) -> Section:
    rows, counts = [], found.problem.observations.counts()
    parts = state_columns(found.problem.states, found.problem.layout)
    for name, evidence in found.problem.evidence.items():
        measure = found.problem.mdps[name].occupation(found.result.policies[name].to_numpy())
        time = shares(measure.sum(axis=1), 0.0)
        rare = time * (counts.get(name, 0 * measure).sum(axis=1) < _FEW_VISITS)
        order = np.argsort(-rare, kind="stable")
        worst = [state_in_words(parts, s) for s in order if rare[s] > 1e-3]
        percents = percent(rare.sum()), percent(evidence.unlogged_share)
        rows.append((name, evidence.episodes, evidence.gaps, *percents, some(worst)))
    columns = [found.name("environment"), "Episodes", "Gaps", "Time in rarely visited states"]
    columns += ["Never logged anywhere", f"Rarely visited values of {found.name('state')}"]
    text = (
        f"A state is rarely visited if an environment's own logs have fewer than {_FEW_VISITS} "
        "decisions there. The policy then rests on the other environments and on the estimator. "
        "“Never logged anywhere” is the share of the expert's estimated decisions not in any log."
        " A gap is a place where steps are missing within an episode."
        " The last column lists only the states that take over 0.1% of the policy's time."
    )
    return Section("Where the logs say little", text, table(rows, columns, [-1]))


def _method(found: Report) -> Section:
    problem, result = found.problem, found.result
    aim = f"These policies minimise the objective “{problem.objective}” in the estimated model."
    objective = "objective"
    if problem.matches_experts:
        aim = "These policies imitate the experts, who are those that made the logged decisions."
        objective = "total occupation mismatch with the estimated experts"
        if found.savings is None:
            aim += " They are not shown to be better, as there are no costs to judge by."
    value, bound = (
        "unknown" if x is None else amount(x, max(abs(x), 0.01))
        for x in (result.objective, result.lower_bound)
    )
    limited = "and the limits below " if problem.guard else ""
    ahead = f"looks about {problem.horizon:,.0f} steps ahead"
    ahead = ahead if problem.discount < 1 else "counts all steps of an episode alike"
    text = [
        f"{aim} The discount of {problem.discount:g} {ahead}. "
        f"Each environment's probabilities are within ε = {result.epsilon:g} of one cross "
        f"policy, which is the common standard. Their {objective} is {value}, and no policies "
        f"within that ε {limited}can score below {bound}.",
        *problem.notes,
        "To use a policy on new data, run: pycal predict FOLDER FILE. Each row gets the policy of "
        f"its own {found.name('environment')}; if the file has no such column, add --environment "
        f"NAME. For a new one, give the subfolder {NEW_FOLDER} as the folder"
        + (f", and for the rule give the subfolder {RULE_FOLDER}." if found.rule else "."),
        "The table shows how each value of ε scored on held-out episodes."
        + " Choosing and testing on the same data flatters the chosen one a little." * found.chosen,
    ]
    scores: pd.DataFrame = found.home.table.drop(columns="clearly_worse")
    titles = {"epsilon": "ε", "mismatch": "Occupation mismatch", "log_loss": "Log-loss"}
    titles |= {"standard_error": "Its standard error", "objective": "Objective"}
    return Section("How this was made", "\n\n".join(text), scores.rename(columns=titles))
