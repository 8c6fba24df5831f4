"""A problem keeps what was estimated for as long as it fits, and no longer."""

import shutil
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import pycal
from pycal import Environment, InputError
from pycal.estimation import ESTIMATORS, Fit
from pycal.files import read_source
from pycal.mdp.dynamics import shares
from tests.problems import ROOT


@dataclass
class Pooled:
    """An estimator from outside the package: the counts of all logs, plus a pseudo-count."""

    pseudo_count: float = 1.0
    name = "pooled"

    def fit(self, observations):
        total = sum(observations.counts().values()) + self.pseudo_count
        names = (*observations.steps, *observations.predicted)
        policies = {n: shares(total * observations.dynamics[n].available, 0.0) for n in names}
        return Fit(policies, ["All logs were pooled."])


def plants(with_dynamics, **settings):
    """The second plant's one short episode leaves most states unseen there."""
    truth, environments = pycal.instances.replacement(6, 2), {}
    for (name, each), steps in zip(truth.environments.items(), (30, 3), strict=True):
        logs = pycal.simulate(truth.first.uniform, truth, name, episodes=steps // 3, steps=steps)
        dynamics = (each.transitions, each.initial) if with_dynamics else ()
        environments[name] = Environment(*dynamics, demonstrations=logs)
    labels = {"states": truth.states, "actions": truth.actions} if with_dynamics else {}
    return pycal.Problem(environments, 0.9, **labels, **settings)


def assert_same_estimates(one, other):
    assert list(map(str, one.states)) == list(map(str, other.states))
    for first, second in zip(one.mdps.values(), other.mdps.values(), strict=True):
        assert (first.expert == second.expert).all()
        assert abs(first.transitions - second.transitions).max() < 1e-15
        assert first.evidence == second.evidence
    assert one.notes == other.notes


@pytest.mark.parametrize("with_dynamics", [True, False])
@pytest.mark.parametrize("estimator", ["shared-cost", "discounted-visits", Pooled(2)], ids=str)
def test_only_replace_and_folders_keep_the_experts(tmp_path, with_dynamics, estimator):
    features = np.random.default_rng(0).random((12, 2))
    one = plants(with_dynamics, estimator=estimator, features=features).only("plant2")
    same = {"environments": dict(one.environments), "discount": 0.9, "estimator": estimator}
    assert_same_estimates(one.replace(cost_class="ball", **same), one)
    pycal.write_problem(one, tmp_path)
    assert_same_estimates(pycal.read_problem(tmp_path).replace(cost_class="simplex"), one)


@pytest.mark.parametrize("objective", [None, "cost"])
@pytest.mark.parametrize("own_cost", [True, False])
def test_a_predicted_environment_stays_as_it_is_without_the_logs(tmp_path, own_cost, objective):
    truth = pycal.instances.fishery(4, 2, harvests=2)
    logs = pycal.simulate(truth.first.uniform, truth, "model1", episodes=5, steps=10)
    old, new = truth.environments.values()
    environments = {
        "old": replace(old, cost=None, demonstrations=logs),
        "new": new if own_cost else replace(new, cost=None),
    }
    labels = {"states": truth.states, "actions": truth.actions}
    one = pycal.Problem(environments, 0.9, objective=objective, estimator=Pooled(), **labels)
    one = one.only("new")
    pycal.write_problem(one, tmp_path)
    for other in one.replace(cost_class="ball"), pycal.read_problem(tmp_path):
        assert_same_estimates(other, one)
        assert other.objective == (objective or "mismatch")
        assert (other.first.costs == one.first.costs).all()
    with pytest.raises(InputError, match="no expert"):  # There are no logs to predict it afresh.
        one.replace(discount=0.8, objective="mismatch")


def test_environments_without_logs_come_and_go_without_changing_the_others():
    one = plants(True, estimator=Pooled()).only("plant2")
    new = replace(one.environments["plant2"], demonstrations=None)
    more = one.replace(environments={**one.environments, "new": new})
    assert (more.first.expert == one.first.expert).all()
    counts = one.observations.pooled_counts()  # The newcomer has only these logs to go by.
    assert more.mdps["new"].expert_policy == pytest.approx(shares(counts + 1, 0.0))
    assert_same_estimates(more.replace(environments=one.environments), one)


@pytest.mark.parametrize("with_dynamics", [True, False])
def test_another_horizon_keeps_the_experts(tmp_path, with_dynamics):
    short = plants(with_dynamics, estimator=Pooled()).replace(discount=1, horizon=2).only("plant2")
    pycal.write_problem(short, tmp_path)
    for long in short.replace(horizon=4), pycal.read_problem(tmp_path, horizon=4):
        assert (long.first.expert_policy == np.tile(short.first.expert_policy, (2, 1))).all()
        assert long.first.expert.sum() == pytest.approx(4)


def test_a_given_expert_alone_needs_no_guard():
    truth = pycal.instances.fishery(4, 2, harvests=2)
    logs = pycal.simulate(truth.first.uniform, truth, "model1", episodes=5, steps=10)
    logged, given = truth.environments.values()
    logged = replace(logged, cost=None, demonstrations=logs)
    environments = {"logged": logged, "given": replace(given, policy=truth.first.uniform)}
    both = truth.replace(environments=environments, estimator=Pooled())
    one = both.only("given")
    assert [both.guard, one.guard, one.replace(discount=0.5).guard] == ["well-logged", None, None]


def test_a_python_source_takes_an_estimator(tmp_path):
    text = "import pycal\nbuild = lambda: pycal.instances.replacement(episodes=3, steps=5)"
    (tmp_path / "plants.py").write_text(text)
    problem = read_source(tmp_path / "plants.py", estimator="discounted-visits")
    assert problem.first.evidence.tail_share > 0.5  # Only that estimator completes episodes.


@pytest.mark.parametrize(
    "change", [{"discount": 0.8}, {"estimator": Pooled(5)}, {"features": np.eye(12)}], ids=str
)
def test_what_an_estimate_depends_on_makes_it_afresh(change):
    one = plants(True, estimator=Pooled()).only("plant2")
    fresh = pycal.Problem(
        one.environments,
        **{"discount": 0.9, "estimator": Pooled()} | change,
        states=one.states,
        actions=one.actions,
    )
    assert_same_estimates(one.replace(**change), fresh)
    assert np.abs(fresh.first.expert_policy - one.first.expert_policy).max() > 0.01


def edit(path, change):
    change(pd.read_csv(path)).to_csv(path, index=False)


EDITS = {
    "demonstrations.csv": lambda path: edit(path, lambda rows: rows[:-1]),
    "initial.csv": lambda path: edit(path, lambda rows: rows[:1].assign(probability=1)),
    "problem.toml": lambda path: path.write_text(path.read_text().replace("0.9", "0.8")),
    "estimates.npz": lambda path: path.write_bytes(path.read_bytes()[:-99]),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edited_folder_is_estimated_afresh(tmp_path, name):
    pycal.write_problem(plants(True, estimator="frequencies").only("plant2"), tmp_path)
    EDITS[name](tmp_path / name)
    edited = pycal.read_problem(tmp_path)
    assert "afresh" in edited.notes[-1]
    (tmp_path / "estimates.npz").unlink()
    assert (edited.first.expert == pycal.read_problem(tmp_path).first.expert).all()


def test_saving_a_table_in_another_style_keeps_the_estimates(tmp_path):
    one = plants(False, estimator=Pooled()).only("plant2")
    pycal.write_problem(one, tmp_path)
    logs = tmp_path / "demonstrations.csv"
    pd.read_csv(logs).to_csv(logs, sep=";", lineterminator="\r\n", index=False)
    assert_same_estimates(pycal.read_problem(tmp_path), one)
    pd.read_csv(logs, sep=";")[:-1].to_csv(logs, index=False)
    with pytest.raises(InputError, match=r"no longer fit.*unknown estimator 'pooled'"):
        pycal.read_problem(tmp_path)
    assert pycal.read_problem(tmp_path, estimator=Pooled()).first.evidence.steps == 2


def test_an_estimator_of_ones_own_has_a_name_with_settings(monkeypatch):
    monkeypatch.setattr(ESTIMATORS, "classes", dict(ESTIMATORS.classes))
    ESTIMATORS.register(Pooled)
    logs = [([0, 0, 0, 0], [0, 0, 1])]
    dynamics = np.ones((1, 2, 1)), [1]
    environments = {"a": Environment(*dynamics, demonstrations=logs), "b": Environment(*dynamics)}
    problem = pycal.Problem(environments, 0.9, estimator="pooled:pseudo_count=3")
    assert problem.mdps["b"].expert[0] == pytest.approx([50 / 9, 40 / 9])
    assert problem.notes == ("All logs were pooled.",)


@pytest.mark.parametrize(
    ("policies", "message"),
    [({}, "gave no policy"), ({"a": [[0.5, 0.2]]}, "sum to 0.7"), ({"a": [1, 0]}, "shape")],
)
def test_a_faulty_estimator_is_named(policies, message):
    class Faulty:
        name = "faulty"

        def fit(self, observations):
            return Fit(policies)

    with pytest.raises(InputError, match=message):
        pycal.Problem(
            {"a": Environment(demonstrations=[([0, 0], [0, 1])])}, 0.9, estimator=Faulty()
        )


def test_stored_estimates_of_format_version_3_are_used_without_their_estimator(tmp_path):
    problem = pycal.read_problem(ROOT / "tests/files/version3/problem")
    assert (problem.estimator, problem.notes[0]) == ("pooled", "All logs were pooled.")
    assert problem.first.expert_policy == pytest.approx(np.array([[1 / 6, 5 / 6], [3 / 8, 5 / 8]]))
    shutil.copytree(ROOT / "tests/files/version2/problem", tmp_path, dirs_exist_ok=True)
    assert "estimated afresh" in pycal.read_problem(tmp_path).notes[-1]


class Weighted:
    """An estimator that is no dataclass, has a list as its setting, and changes itself."""

    name = "weighted"

    def __init__(self, extra=(1, 1)):
        self.extra = extra

    def fit(self, observations):
        self.fitted = len(observations.steps)
        return Pooled(np.array(self.extra)).fit(observations)


def test_all_settings_identify_an_estimator_and_nothing_else_does(tmp_path, monkeypatch):
    estimator = Weighted([5, 1])
    one = plants(True, estimator=estimator).only("plant2")
    estimator.extra[0] = 500
    assert_same_estimates(one.replace(cost_class="ball"), one)
    assert_same_estimates(one.replace(estimator=Weighted([5.0, 1])), one)
    assert one.replace(estimator=estimator).first.expert_policy[:, 0].min() > 0.99

    pycal.write_problem(one, tmp_path)
    assert "afresh" in pycal.read_problem(tmp_path, estimator=estimator).notes[-1]
    monkeypatch.setitem(ESTIMATORS.classes, "weighted", Weighted)
    assert_same_estimates(pycal.read_problem(tmp_path), one)
    assert "afresh" in pycal.read_problem(tmp_path, discount=0.8).notes[-1]
    assert Pooled.name in plants(True, estimator=Pooled(np.ones(2))).estimator
