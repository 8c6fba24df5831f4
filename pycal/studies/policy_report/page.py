"""The page that `pycal.report` writes. It opens with what to do, and its reasons follow."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from pycal._utils.words import listed
from pycal.files.result_folder import REPORT_TITLE
from pycal.logs.state_columns import state_columns
from pycal.studies.html import Section, render
from pycal.studies.policy_report import appendix, differences, pictures
from pycal.studies.policy_report.findings import Report
from pycal.studies.policy_report.policies import policies, standard_in_figures
from pycal.studies.policy_report.summary import (
    GOOD_OVERLAP,
    POLICIES,
    RULE,
    RULE_FOLDER,
    agreement,
    freedom,
    is_recommended,
    objective_today,
    on_aim,
    overlap,
    per_step,
)
from pycal.studies.policy_report.wording import amount, condition, percent, table
from pycal.studies.savings import has_logged_costs

_MOST_ACTIONS, _MOST_DRAWN = 5, 20
_LEAST_GAIN = 0.1  # A longer rule is worth reading if it adds this share to the chosen one's gain.


def page(found: Report) -> str:
    """Render the policy report as HTML, in the user's own names and units."""
    opening = [*(f"- {each}" for each in found.summary()), _basis(found)]
    sections = [Section("What to do", "\n\n".join(opening)), _rules(found), *_costs(found)]
    sections += [*_standards(found), *_differences(found), policies(found)]
    sections += [*standard_in_figures(found), *appendix.sections(found)]
    return render(REPORT_TITLE, sections, (5, 3.2))


def _basis(found: Report) -> str:
    """Say which logs the page rests on, and what it knows of a situation."""
    counts = found.problem.observations.counts()
    decisions = sum(own.sum() for own in counts.values())
    episodes = sum(each.episodes for each in found.problem.evidence.values())
    each = "" if (name := found.name("episode")) == "episode" else f", one for each {name}"
    origin = f", from {found.name('environment')} {listed(counts, most=6)}" * (len(counts) > 1)
    known = f" The advice goes by {found.name('state')} alone." if found.rule else ""
    logs = f"This rests on {decisions:,.0f} decisions in {episodes:,} episodes{each}{origin}"
    return " ".join([f"{logs.removesuffix('.')}.{known}", *on_aim(found)])


def _rules(found: Report) -> Section:
    problem, chosen, title = found.problem, found.rule, "A simple rule"
    if chosen is None:
        return Section(title, "There is no rule, as these states have no columns to make one of.")
    actions = differences.telling_actions(problem)[:_MOST_ACTIONS]
    typical = max(abs(each.objective) for each in found.rules)
    gain = found.rules[0].cautious_objective - chosen.cautious_objective
    worth = chosen.cautious_objective - _LEAST_GAIN * abs(gain)

    def often(shares: pd.Series) -> str:
        if len(actions) == 1:
            return percent(shares.iloc[actions[0]])
        return ", ".join(f"{a}\u00a0{percent(x)}" for a, x in shares.iloc[actions].items() if x)

    def fit(share: float, objective: float) -> list[str]:
        """The overlap says all that the mismatch would, so only another objective is shown."""
        return [f"{share:.0%}", *([] if problem.matches_experts else [amount(objective, typical)])]

    rows, wordy = [], []
    for rule in found.rules:
        size, words = f"Size {rule.leaves}", str(rule).replace(". ", ".\n")
        if rule.leaves > chosen.leaves and rule.cautious_objective > worth:
            wordy.append((size, words))
            words = "Gains too little to be worth its length."
        if rule is chosen:
            size += "\n(recommended)" if is_recommended(found) else "\n(not recommended)"
        shares = often(rule.action_shares["rule"]), percent(agreement(problem, rule))
        rows.append((size, words, *shares, *fit(overlap(problem, rule.result), rule.objective)))
    figures = fit(overlap(problem, found.result), found.result.objective or 0)
    rows.append(("The policies", "They give each action a chance.", "", "", *figures))
    today, figures = often(chosen.action_shares["experts"]), fit(1, objective_today(problem))
    rows.append(("Today", "The habits in the logs.", today, "", *figures))

    how_often = f"How often “{problem.actions[actions[0]]}”" if len(actions) == 1 else "How often"
    columns = ["Rule", found.name("action"), how_often, "Agrees with the log", "Overlap with today"]
    columns += [] if problem.matches_experts else [_objective(found)]
    made = table(rows, columns, [1] if len(actions) == 1 else [1, 2])
    details = {"The longer rules in words": table(wordy, columns[:2], [1])} if wordy else None
    return Section(title, _on_rules(found), made, details=details)


def _on_rules(found: Report) -> str:
    aim = "have the least objective in the estimated model"
    limit = " The objective adds up whole episodes, with later steps discounted."
    if found.problem.matches_experts:
        aim = "lead most nearly where today's decisions lead"
        limit = f" Below {GOOD_OVERLAP:.0%}, only a clear saving would speak for a rule."
    elif found.problem.guard == "well-logged":
        aim += ", assuming the worst of what the logs hardly show"
    return (
        f"A rule is the same in every {found.name('environment')}. Read it in order: the first "
        "case that fits decides. Its size is the number of kinds of situation that it tells apart. "
        f"For each size, the table has the rule that was found to {aim}. "
        "The marked one is the smallest that gains most of what a longer one would, and is saved "
        f"in the folder “{RULE_FOLDER}”.\n\n"
        "“Agrees with the log” counts the logged decisions that the rule would have taken too. It "
        "flatters a rule that never takes a rare action. “Overlap with today” is stricter: it "
        "follows the rule from the start of an episode, and counts the steps with the same "
        f"situation and the same decision as under today's habits.{limit} “How often” follows the "
        "rule in the same way"
        + (
            f", and both count mainly the first {found.problem.horizon:,.0f} steps."
            if found.problem.discount < 1
            else "."
        )
    )


def _objective(found: Report) -> str:
    return f"Objective “{found.problem.objective}”, less is better"


def _costs(found: Report) -> Iterator[Section]:
    if (savings := found.savings) is None:
        if has_logged_costs(found.problem):
            yield Section("What it costs", "The logs are too scant to test any saving.")
        return
    typical, environment = savings.overall.at["logged", "cost"], found.name("environment")
    names = [name for name in (RULE, POLICIES) if name in savings.overall.index]

    def cell(figures: pd.Series, key: str) -> str:
        middle, low, high = (figures[key + end] for end in ("", "_low", "_high"))
        if pd.isna(middle):
            return "too few logs"
        ends = (
            "no interval" if pd.isna(low) else f"{amount(low, typical)} to {amount(high, typical)}"
        )
        return f"{amount(middle, typical)}\n({ends})"

    def row(name: object, own: pd.DataFrame, mean: float = np.nan) -> tuple:
        own = own.reindex(["logged", *names])
        cells = (cell(own.loc[each], key) for each in names for key in ("cost", "saving"))
        plain = "" if pd.isna(mean) else amount(mean, typical)
        return name, plain, cell(own.loc["logged"], "cost"), *cells

    groups = zip(savings.table.groupby(level=0, sort=False), savings.plain_means, strict=True)
    rows = [row(name, own.droplevel(0), mean) for (name, own), mean in groups]
    rows += [row("All together", savings.overall)] if len(rows) > 1 else []
    columns = [environment, "Plain mean", "As logged"]
    columns += [f"{kind} {name}" for name in names for kind in ("With", "Saved by")]
    text = (
        f"The table gives {found.name('cost')} {per_step(found)}, with 90% "
        "intervals. A saving is clear if its whole interval is above 0. Each figure is rounded "
        "on its own. The intervals do not allow for choices that were made on all the logs, such "
        "as the standard and the rule's size."
    )
    if any(mdp.terminated.any() for mdp in found.problem.mdps.values()):
        text += " An episode's cost is spread over as many steps as today, even if it ends sooner."
    text = f"{text}\n\n{' '.join(savings.notes)}"
    yield Section("What it costs", text, table(rows, columns))


def _standards(found: Report) -> Iterator[Section]:
    if len(found.problem.mdps) < 2:
        return
    environment, scores = found.name("environment"), found.home.table.set_index("epsilon")
    measures = {"log_loss": "Error in single decisions", "mismatch": "Error in where they lead"}
    if not found.problem.matches_experts:
        measures = {"objective": _objective(found)}

    def price(measure: str, epsilon: float) -> str:
        own, least = scores.at[epsilon, measure], scores[measure].min()
        if len(scores) == 1 or measure == "objective" or least <= 0:
            return amount(own, scores[measure].abs().max())
        digits = 1 if own < 1.1 * least else 0
        return f"+{own / least - 1:.{digits}%}" if own / least > 1.0005 else "least"

    rows = []
    for epsilon, worse in scores["clearly_worse"].items():
        extremes = {0: "None: one policy for all", 1: "Any: no standard"}
        name = extremes.get(min(epsilon, 1), freedom(epsilon))
        verdict = "Clearly worse" if worse else "Not clearly worse, but looser"
        if epsilon == found.home.epsilon:
            verdict = "Recommended" if found.chosen else "As given"
        prices = (price(each, epsilon) for each in measures)
        changed = f"{1000 * found.changed[epsilon]:.0f}"
        rows.append((name, f"{epsilon:g}", changed, *prices, verdict))
    columns = ["Departure allowed", "ε", "Decisions changed, of 1,000"]
    columns += [*measures.values(), "Verdict"]
    text = (
        "A standard says how often to take each action in each situation, and how far any "
        f"{environment} may depart from that for each action. {_example(found)}\n\n"
        "Each standard was learned from a part of the logs, and tested on the rest. "
        + (
            "The recommended one is the tightest that is not clearly worse than another. "
            "Here that means by more than one standard error, which is a weaker test than the "
            "intervals elsewhere on this page. "
            if found.chosen
            else "Only the one that you gave was tested; leave ε out to compare several. "
        )
        + f"“Decisions changed” counts those that would go otherwise than each {environment} "
        "decides today."
    )
    if found.chosen and found.problem.matches_experts:
        text += " Each error is given as its excess over the least in its column."
    yield Section("The price of a standard", text, table(rows, columns, [-1]))


def _example(found: Report) -> str:
    """Say what ε means, in the state where the standard takes a telling action most often."""
    problem, epsilon = found.problem, found.result.epsilon
    action = differences.telling_actions(problem)[0]
    standard = found.result if epsilon < 1 else found.for_new
    chances = np.asarray(standard.cross_policy)[:, action]
    visits = problem.observations.pooled_counts().sum(axis=1)
    state = int((visits * chances).argmax())
    columns, chance = state_columns(problem.states, problem.layout), chances[state]
    where = listed([condition(each, each.codes[[state]]) for each in columns], most=len(columns))
    says = "the standard is" if epsilon < 1 else "a standard might be"
    epsilon = epsilon if 0 < epsilon < 1 else 0.1
    low, high = (percent(np.clip(chance + each, 0, 1)) for each in (-epsilon, epsilon))
    return (
        f"For example, where {where}, {says} to choose “{problem.actions[action]}” "
        f"{percent(chance)} of the time. A departure of {freedom(epsilon)} would allow "
        f"{low} to {high}."
    )


def _differences(found: Report) -> Iterator[Section]:
    compared, environment = found.differences, found.name("environment")
    if compared.empty:
        return
    ranked = differences.by_size(compared)
    rows = []
    for row in ranked.itertuples():
        finding = "Too few logs to tell" if pd.isna(row.low) else "No clear difference"
        if row.apart:
            finding = "More often" if row.low > 0 else "Less often"
            there = f"{percent(row.logged_there)} against {percent(row.others_there)}"
            finding += f", most of all where {row.where} ({there})" if row.where else ", throughout"
        low, high = percent(max(row.low, -1)), percent(min(row.high, 1))
        ends = "" if pd.isna(row.low) else f"{low} to {high}"
        shares = percent(row.logged), percent(row.others), ends.replace("-", "−")
        rows.append((row.environment, row.action, f"{row.decisions:,}", *shares, finding))
    columns = [environment, found.name("action"), "Decisions compared", "Its share of those"]
    columns += ["The others' share", "Difference", "Finding"]

    text = (
        f"Each {environment} is compared with what the others did in the same situations, so none "
        "stands apart merely because it meets other situations. In each situation, only as many "
        "decisions count as the side with fewer has, so a share can be far from the plain count "
        "under “A simple check”. A difference is a "
        "reason to ask, and no proof of a fault: there may be good grounds that the log does "
        "not record.\n\n"
        f"The intervals allow for differences from one {appendix.unit(found)} to the next, and "
        f"are made to hold all together with {differences.LEVEL:.0%} confidence. A difference is "
        f"clear if its interval excludes 0, and it is at least {differences.LEAST_SHARE:.0%} of "
        "the others' share or of its complement. Clear ones are drawn thick and orange."
    )
    if len(left_out := compared["environment"][~compared["reference"]].unique()):
        text += (
            f" “The others” never include {environment} {listed(left_out, 'or', 8)}, which would "
            "make the rest look unusual too."
        )
    if compared["action"].nunique() > 1:
        text += f" The table gives the action in which each {environment} differs most."
    drawn, names = {}, ranked["environment"][ranked["low"].notna()][:_MOST_DRAWN]
    by_action = compared[compared["environment"].isin(names)].groupby("action", sort=False)
    for action, own in [*by_action][:_MOST_ACTIONS]:
        own = own.sort_values("environment", key=lambda own: pd.Index(names).get_indexer(own))
        drawn[f"{found.name('action')}: {action}"] = partial(pictures.differences, own)
    yield Section(f"Which {environment} differs", text, table(rows, columns, [1, -1]), drawn)
