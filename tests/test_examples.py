"""Run the examples, the long ones at a reduced size, and the code in the README and the manual."""

import re
import shlex
from itertools import combinations

import numpy as np
import pytest

import pycal
from pycal.cli import main
from pycal.methods import tuning
from tests import oracle
from tests.problems import ROOT, machines, script, shared


@pytest.fixture(autouse=True)
def ample_time(monkeypatch):
    """Let studies and the methods' timed steps finish, on a machine of any speed."""
    limits = "milp_seconds", "feasibility_seconds", "tie_seconds"
    monkeypatch.setattr(tuning, "CURRENT", tuning.Tuning(**dict.fromkeys(limits, np.inf)))
    compare = pycal.compare

    def unhurried(*arguments, **settings):
        return compare(*arguments, **settings | {"time_limit": 24 * 3600})

    monkeypatch.setattr(pycal, "compare", unhurried)


def example(name, *arguments, **settings):
    return script(f"examples/{name}.py")["main"](*arguments, **settings)


def measures(result):
    return [
        oracle.occupation(mdp, result.policies[n].to_numpy()) for n, mdp in machines().mdps.items()
    ]


def test_first_solve():
    assert example("first_solve").status == "optimal"


def test_safety_constraint():
    _, result = example("safety_constraint")
    assert max(each[6:].sum() for each in measures(result)) == pytest.approx(0.5, abs=1e-6)


def test_no_holes():
    problem, chances, limited = example("no_holes")
    assert (chances["plain"] < 0.7 * chances["least"]).any()
    assert chances["limited"].between(chances["least"] - 1e-6, chances["most"] + 1e-6).all()
    guarded = pycal.solve(problem.replace(guard="within-experts"), "local")
    assert limited.objective == pytest.approx(guarded.objective, rel=1e-3)


def test_shared_budget():
    _, result = example("shared_budget")
    assert sum(each[:, 1].sum() for each in measures(result)) == pytest.approx(2.5, abs=1e-6)


def test_worst_environment():
    model, result = example("worst_environment")
    own = np.diag(pycal.evaluate(result, machines()).mismatch)
    assert result.objective == pytest.approx(own.max(), abs=1e-6)
    assert [result.value(b.mismatch.cost) for b in model.environment.values()] == pytest.approx(own)
    assert own.max() < np.diag(pycal.evaluate(pycal.solve(machines()), machines()).mismatch).max()


def test_weighted_plants():
    equal, weighted = (pycal.evaluate(r, machines()).mismatch for r in example("weighted_plants"))
    assert weighted.loc["cross policy", "coast"] < equal.loc["cross policy", "coast"] / 2


def test_deployed_budget():
    cross_policy = example("deployed_budget").cross_policy.to_numpy()
    assert oracle.occupation(machines().first, cross_policy)[:, 1].sum() == pytest.approx(
        1, abs=1e-6
    )


def test_threshold_rule():
    result = example("threshold_rule")
    assert result.status == "optimal"
    assert result.cross_policy["replace"].is_monotonic_increasing


def test_price_of_a_budget():
    (_, before, first), (_, after, second) = example("price_of_a_budget", (2.21, 2.2))
    assert (before - after) / 0.01 == pytest.approx((first + second) / 2, rel=1e-2)


def test_course_of_treatment():
    free, held = (example("course_of_treatment", most).objective for most in (6, 1.5))
    assert free < held


@pytest.mark.usefixtures("brief_tie_breaking")
def test_other_centrality():
    usual, variation, by_state = example("other_centrality").values()
    for policy in variation.policies.values():
        assert (policy - variation.cross_policy).abs().sum(axis=1).max() / 2 <= 0.3 + 1e-5
    for policy in by_state.policies.values():
        assert policy.loc["stock0"].tolist() == pytest.approx(
            by_state.cross_policy.loc["stock0"].tolist()
        )
    assert usual.objective < min(variation.objective, by_state.objective)


def test_piecewise_mccormick(tmp_path):
    paper, piecewise, _, auto = example("piecewise_mccormick", tmp_path, [0.1]).table.itertuples()
    assert paper.lower_bound + 1 < piecewise.lower_bound <= auto.objective


@pytest.mark.usefixtures("brief_tie_breaking", "few_stages", "runs_in_this_process")
def test_own_search(tmp_path):
    table = example("own_search", tmp_path, [0.1], gap=0.2).table
    assert set(table.status) == {"optimal"}
    assert table.root_bound.diff().min() > 0.1


def test_block_in_another_model():
    model = example("block_in_another_model")
    assert sum(each.value for each in model.machine.visits.values()) == pytest.approx(20)
    assert model.staffing.slack() >= -1e-9


@pytest.mark.usefixtures("brief_tie_breaking")
def test_multi_model_mdp():
    problem, results = example("multi_model_mdp")
    least = np.array([mdp.least_cost for mdp in problem.mdps.values()])
    on_average, robust = (np.array(list(each.costs.values())) for each in results.values())
    assert least.sum() < on_average.sum() < robust.sum()
    assert 0 < max(robust - least) < max(on_average - least)


@pytest.mark.usefixtures("brief_tie_breaking", "no_lifted_bound")
def test_cost_near_experts():
    results = example("cost_near_experts")
    for limit, result in results.items():
        mismatches = [oracle.mismatch(m, result.policies[n]) for n, m in machines().mdps.items()]
        assert sum(mismatches) == pytest.approx(limit, abs=1e-4)
        cost = sum(each[:, 0] @ np.arange(10) + 12 * each[:, 1].sum() for each in measures(result))
        assert result.objective == pytest.approx(cost)
    assert results[30].objective < results[15].objective


def test_exact_groups():
    """Of three plants, two share a group. The third is alone, and matches its expert."""
    problem, members, result = example("exact_groups")
    pairs = combinations(problem.mdps, 2)
    scores = {pair: pycal.solve(problem.only(*pair), "local").objective for pair in pairs}
    assert result.status == "optimal"
    assert result.objective == pytest.approx(min(scores.values()), rel=1e-3)
    assert tuple(max(members, key=len)) == min(scores, key=scores.get)


@pytest.mark.usefixtures("brief_tie_breaking", "no_lifted_bound")
def test_lacking_action():
    policies = example("lacking_action").policies
    assert policies["island"][["order4", "order5"]].max(axis=None) < 1e-6
    assert policies["town"].loc["stock0", "order5"] > 0.5


def test_frozen_lake():
    assert example("frozen_lake", episodes=60) > 0.1


@pytest.mark.usefixtures("brief_tie_breaking", "no_lifted_bound")
def test_bus_engines():
    assert all(
        115 <= count <= 135 for count in example("bus_engines", shared("bus-engines")).values()
    )


def test_recover_cost():
    assert example("recover_cost").ranges.loc[0].tolist() == pytest.approx([1, 1], abs=0.05)


def test_slippery_demonstrations(tmp_path):
    table, expert = example("slippery_demonstrations", tmp_path, counts=(1, 300), runs=3)
    assert expert <= table.loc[300, "mean"] < table.loc[1, "mean"]
    assert (tmp_path / "demonstrations.png").exists()


def test_queue_from_simulator():
    before, after = example("queue_from_simulator", iterations=60)
    assert after.worst + 3 * after.error < (before.worst - 3 * before.error) / 2


def test_reproduce_paper(tmp_path):
    sizes = {"scarce_epsilons": [1], "scarce_counts": [10], "episodes": 200, "time_limit": 1}
    tables = example("reproduce_paper", tmp_path, epsilons=[0.2], **sizes)
    steps = tables["table3"].loc[0.2, "cross policy"]
    assert (steps["default"] < steps["paper"]).all()
    assert len(list(tmp_path.iterdir())) == 7


@pytest.mark.usefixtures("brief_tie_breaking", "runs_in_this_process")
@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    """Run a page's Python blocks and commands in order, in a scratch folder. Check its links."""
    for name in ("models", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {"__name__": "__main__"}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in code.replace("\\\n", "").splitlines() if language == "sh" else ():
            if line.startswith("python examples/"):
                _, file, *arguments = shlex.split(line, comments=True)
                script(file)["main"](*arguments)
            if line.startswith("pycal ") and "--scheduler" not in line:
                assert main(shlex.split(line, comments=True)[1:]) == 0, line
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()
