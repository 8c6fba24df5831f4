"""A result has a cross policy only if its model ties the policies to one."""

import pandas as pd
import pyomo.environ as pyo
import pytest

import pycal
from pycal import cli, plots
from pycal.blocks import add_centrality, add_deviation, add_policy
from tests.problems import opposites


def own_centre(block, environment, cross_policy, epsilon):
    add_policy(block, environment.mdp, "centre")
    add_centrality(block, environment, block.centre, epsilon)


def linked_centre(block, environment, cross_policy, epsilon):
    own_centre(block, environment, cross_policy, epsilon)
    block.link = pyo.Constraint(expr=block.centre[0, 0] == cross_policy[0, 0])


def switched_off(*names):
    def fill(block, environment, cross_policy, epsilon):
        add_centrality(block, environment, cross_policy, epsilon)
        if environment.mdp.name in names:
            block.lower.deactivate()
            block.upper.deactivate()

    return fill


def untied():
    model = pycal.build_model(opposites(), centrality=own_centre)
    model.rule = pyo.Constraint(expr=model.cross_policy[0, 0] >= 0.8)
    return model


@pytest.mark.parametrize("epsilon", [0.2, 1])
@pytest.mark.parametrize(
    ("centrality", "tied"),
    [
        (add_centrality, True),
        (own_centre, False),
        (linked_centre, True),
        (switched_off("north"), True),
        (switched_off("north", "south"), False),
    ],
)
def test_only_a_chain_of_active_constraints_ties_them(centrality, tied, epsilon):
    model = pycal.build_model(opposites(epsilon), centrality=centrality, deployed=True)
    result = pycal.solve(model, "local")
    assert len(result.policies) == 2
    assert (result.cross_policy is not None, result.cross_objective is not None) == (tied, tied)


def test_a_penalty_ties_them_and_a_separate_cost_does_not():
    model = pycal.build_model(opposites(), centrality=lambda *given: add_deviation(*given[:3]))
    model.objective.expr = 2 * (model.objective.expr - model.cross_policy[0, 0] ** 2) / 3
    assert pycal.solve(model, "local").cross_policy is None
    model.objective.expr += model.environment["north"].centrality.deviation[0, 0] ** 2
    assert pycal.solve(model, "local").cross_policy is not None


def test_a_result_without_one_replaces_a_result_with_one(tmp_path):
    pycal.solve(opposites()).save(tmp_path)
    result = pycal.solve(untied())
    result.save(tmp_path)
    copy = pycal.read_result(tmp_path)
    assert not (tmp_path / "cross_policy.csv").exists()
    assert (copy.cross_policy, copy.objective) == (None, result.objective)
    for name, policy in result.policies.items():
        pd.testing.assert_frame_equal(copy.policies[name], policy)
    assert "nothing ties the policies" in repr(copy)
    assert "2 environments, 1 states, 2 actions" in copy._repr_html_()
    assert list(pycal.evaluate(copy, opposites()).mismatch.index) == ["north", "south"]
    with pytest.raises(pycal.InputError, match="no cross policy to draw"):
        plots.policy(copy.cross_policy)


def test_a_lost_file_is_not_taken_for_a_result_without_one(tmp_path):
    pycal.solve(opposites()).save(tmp_path)
    (tmp_path / "cross_policy.csv").unlink()
    with pytest.raises(pycal.InputError, match=r"cross_policy\.csv"):
        pycal.read_result(tmp_path)


@pytest.mark.filterwarnings("error:the result breaks")
def test_loading_it_gives_the_model_a_cross_policy_that_obeys_the_rules(tmp_path):
    pycal.solve(untied()).save(tmp_path)
    pycal.read_result(tmp_path).load_into(model := untied())
    assert model.cross_policy[0, 0].value >= 0.8 - 1e-6
    assert model.environment["south"].centrality.centre[0, 1].value >= 0.8 - 1e-6
    assert pyo.value(model.objective) == pytest.approx(0, abs=1e-5)


def test_sweeps_studies_and_commands_take_it(tmp_path, capsys):
    swept = pycal.sweep(untied(), [0, 0.5])
    swept.save(tmp_path / "sweep")
    assert swept.table["cross_objective"].isna().all()
    assert "stays within" not in (tmp_path / "sweep/report.html").read_text(encoding="utf-8")

    source, out = tmp_path / "free.py", tmp_path / "study"
    source.write_text(
        "import pycal\n"
        "def build():\n"
        "    problem = pycal.instances.replacement(levels=3)\n"
        "    return pycal.build_model(problem, centrality=lambda *given: None)\n"
    )
    row = pycal.compare([source], [0.1], ["local"], out=out).table.iloc[0]
    assert row["objective"] == pytest.approx(0, abs=1e-4)
    assert cli.main(["evaluate", str(out / row["result"]), str(source)]) == 0
    assert "cross policy" not in capsys.readouterr().out
    assert cli.main(["solve", str(source), "--epsilon", "0.1", "--out", str(tmp_path / "r")]) == 0
