import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import pycal
from pycal.files import read_source, spreadsheets
from tests.problems import ROOT, SEEDS, random_problem, script, shared

TRANSITIONS = """environment,state,action,next_state,probability,terminated
NA,007,None,007,0.5,false
NA,007,None,1.0,0.25,false
NA,007,None,1.0,0.25,false
NA,007,=A1,1.0,1,false
NA,1.0,None,done,1,true
Zürich,1.0,None,,1,true
Zürich,007,=A1,007,1,false
Zürich,007,None,1.0,1,false
"""
LOGS = """environment,episode,step,state,action,next_state,terminated
NA,1,0,007,None,1.0,false
NA,1,1,1.0,None,done,true
Zürich,1,0,007,=A1,007,false
Zürich,1,1,007,None,1.0,false
"""
FILES = {
    "problem.toml": "discount = 0.9\n",
    "transitions.csv": TRANSITIONS,
    "initial.csv": "state,probability\n1.0,0.125\n007,0.875\n",
    "demonstrations.csv": LOGS,
}
EXPERT = "environment,state,action,occupation\nZürich,007,=A1,10\n"


def write(folder, changes=None):
    folder.mkdir(exist_ok=True)
    for name, text in (FILES | (changes or {})).items():
        if text is not None:
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def assert_same(read, problem):
    for name in ("states", "actions", "mdps"):
        assert list(getattr(read, name)) == list(map(str, getattr(problem, name)))
    for name in ("discount", "epsilon", "cost_class", "estimator"):
        assert getattr(read, name) == getattr(problem, name)
    for one, other in zip(read.mdps.values(), problem.mdps.values(), strict=True):
        for name in ("transitions", "features"):
            assert abs(getattr(one, name) - getattr(other, name)).max() < 1e-12
        for name in ("initial", "terminated", "expert", "target"):
            assert getattr(one, name) == pytest.approx(getattr(other, name), abs=1e-10)


def test_labels_stay_text_and_repeated_rows_add(tmp_path):
    problem = pycal.read_problem(write(tmp_path), epsilon=0.2)
    assert (problem.states, problem.actions) == (("007", "1.0"), ("None", "=A1"))
    assert problem.mdps["NA"].transitions.toarray().tolist() == [[0.5, 0.5], [0, 1], [0, 0], [0, 0]]
    assert problem.mdps["Zürich"].transitions.toarray().tolist() == [[0, 1], [1, 0], [0, 0], [0, 0]]
    assert problem.first.terminated.tolist() == [[0, 0], [1, 0]]
    assert problem.first.initial.tolist() == [0.875, 0.125]


def by_line(change):
    return lambda text: "".join(change(n, line) + "\n" for n, line in enumerate(text.splitlines()))


SPREADSHEETS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "decimal commas": lambda text: text.replace(",", ";").replace(";0.", ";0,"),
    "tabs": lambda text: text.replace(",", "\t"),
    "percent": lambda text: text.replace("0.25", "25%"),
    "spaces": lambda text: text.replace(",", " , "),
    "headers": by_line(lambda n, line: line if n else line.title().replace("_", " ")),
    "extra columns": by_line(lambda n, line: f"{n or ''},{line},{'fine' if n else 'remark'}"),
    "trailing separator": by_line(lambda n, line: line + "," * bool(n)),
    "empty rows": lambda text: text.replace("\n", "\n\n,\n"),
    "title": lambda text: "Fleet data, by state\n\n" + text,
    "a title of two lines": lambda text: '"Export\n2026",,\n' + text,
    "quoted": by_line(lambda _, line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "TRUE": lambda text: text.replace("true", "TRUE").replace("false", "FALSE"),
    "1 and 0": lambda text: text.replace("true", "1").replace("false", "0"),
}


@pytest.mark.parametrize("form", SPREADSHEETS)
def test_spreadsheet_forms_read_like_the_clean_file(tmp_path, form):
    saved = {name: SPREADSHEETS[form](text) for name, text in FILES.items() if name.endswith("csv")}
    clean = pycal.read_problem(write(tmp_path / "clean"))
    assert_same(pycal.read_problem(write(tmp_path / "saved", saved)), clean)


def test_file_names_and_keys_may_have_any_case(tmp_path):
    changes = {
        "initial.csv": None,
        "Initial.CSV": FILES["initial.csv"],
        "problem.toml": "\ufeffDiscount=0.5",
    }
    problem = pycal.read_problem(write(tmp_path, changes))
    assert (problem.discount, problem.first.initial[0]) == (0.5, 0.875)


def edited(old, new):
    return {"transitions.csv": TRANSITIONS.replace(old, new)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (edited("0.5,", "0.575,"), "transitions.csv.*'NA'.*'007'.*'None'.*1.075"),
        (edited("0.5,", "-0.5,"), "transitions.csv, line 2 .*'NA'.*'007'.*'None'.*'-0.5'"),
        (edited("0.5,", "NaN,"), "line 2 .*'NaN'"),
        (edited("0.5,", "0,5,"), "line 2 .*more cells than the header"),
        (edited("0.5,", "0,5,5,"), "line 2 has too many cells"),
        (edited("0.5,", '"0,5",'), "decimals or thousands"),
        (edited("0.5,", ","), "line 2 .*probability is empty"),
        (edited("done,1,true", "done,1,false"), "line 6 .*'done' has no action"),
        (edited("done,1,true", "done,1,perhaps"), "line 6 .*'perhaps'"),
        (edited("terminated", "terminted"), "may be meant as terminated"),
        (edited("probability", "p"), "probability is missing"),
        (edited("terminated", "state"), "two columns called state"),
        ({"transitions.csv": TRANSITIONS.encode("cp1252")}, "not UTF-8"),
        ({"transitions.csv": TRANSITIONS.encode("utf-16")}, "not UTF-8"),
        ({"transitions.csv": ""}, "no header"),
        ({"initial.csv": "state,probability\n"}, "no rows"),
        ({"initial.csv": "state,probability\n8,1\n"}, "initial.csv, line 2.*unknown state '8'"),
        ({"initial.csv": "state,probability\n007,0.5\n007,0.5\n"}, "line 3.*repeats"),
        ({"initial.csv": "environment,state,probability\nNA,007,1\n"}, "no rows for .*Zürich"),
        (
            {"demonstrations.csv": LOGS.replace("1,1,007", "1,0,007")},
            "demonstrations.csv, line 5 .*episode '1'.*step '0'.*repeated",
        ),
        ({"demonstrations.csv": LOGS.replace("Zürich", "Basel")}, "unknown environment 'Basel'"),
        ({"demonstrations.csv": None}, "needs expert.csv or demonstrations.csv"),
        ({"expert.csv": EXPERT}, "Zürich.*one must go"),
        ({"features.xlsx": ""}, "save it as features.csv"),
        ({"features.parquet": ""}, "save it as features.csv"),
        ({"more logs.csv": LOGS}, "more logs.csv would not be read: join it to demonstrations.csv"),
        ({"transitions.csv": None, "moves.csv": TRANSITIONS}, "save it as transitions.csv"),
        ({"demonstrations.csv": LOGS.replace("terminated", "dones")}, "'dones' may be meant as"),
        ({"demonstrations.csv": LOGS.replace("=A1,007", "None,007")}, "line 4 .*cannot lead"),
        ({"problem.toml": "discount = 0.9\ngamma = 1"}, "'gamma'.*discount, epsilon"),
        ({"problem.toml": "discount = 0,9"}, "not valid TOML"),
        ({"problem.toml": ""}, "discount ="),
        ({"problem.toml": None}, "no problem.toml"),
    ],
)
def test_bad_files_are_named(tmp_path, changes, message):
    with pytest.raises(pycal.InputError, match=message):
        pycal.read_problem(write(tmp_path, changes))


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheets, "MAX_BYTES", 100)
    with pytest.raises(pycal.InputError, match=r"transitions\.csv: it is past the limit"):
        pycal.read_problem(write(tmp_path))


def test_some_environments_may_have_measures_and_others_logs(tmp_path):
    changes = {"expert.csv": EXPERT, "demonstrations.csv": LOGS.partition("Zürich")[0]}
    problem = pycal.read_problem(write(tmp_path, changes))
    assert list(problem.evidence) == ["NA"]
    assert problem.mdps["Zürich"].expert[0, 1] == 10


def test_logs_alone_with_features_write_and_read_back(tmp_path):
    features = "feature,state,action,value\nfuel,007,None,2\nfuel,unseen,None,1\n"
    changes = {"transitions.csv": None, "initial.csv": None, "features.csv": features}
    problem = pycal.read_problem(write(tmp_path / "logs", changes), estimator="frequencies")
    assert problem.first.target == pytest.approx([2])
    pycal.write_problem(problem, tmp_path / "copy")
    assert not (tmp_path / "copy/transitions.csv").exists()
    assert_same(pycal.read_problem(tmp_path / "copy"), problem)


@given(SEEDS)
def test_random_problems_read_back_the_same(tmp_path_factory, seed):
    problem, folder = random_problem(seed, 0.3, actions=3), tmp_path_factory.mktemp("problem")
    pycal.write_problem(problem, folder)
    assert_same(pycal.read_problem(folder), problem)


@pytest.mark.parametrize(
    "name", ["windy_gridworld", "windy_unseen", "machine_replacement", "inventory", "slippery_grid"]
)
def test_models_read_back_the_same_and_are_never_overwritten(tmp_path, name):
    problem = read_source(ROOT / f"models/{name}.py")
    pycal.write_problem(problem, tmp_path)
    assert_same(pycal.read_problem(tmp_path), problem)
    with pytest.raises(pycal.InputError, match="exists"):
        pycal.write_problem(problem, tmp_path)


def test_the_windy_model_has_the_benchmarks_dynamics():
    ours = script("models/windy_gridworld.py")["build"]()
    theirs = pycal.read_problem(shared("windy-70"))
    for name, mdp in ours.mdps.items():
        assert (mdp.transitions != theirs.mdps[name].transitions).nnz == 0


def test_the_bus_logs_alone_solve(tmp_path):
    for name in ("demonstrations.csv", "problem.toml"):
        shutil.copy(shared("bus-engines") / name, tmp_path)
    result = pycal.solve(pycal.read_problem(tmp_path, 0.05), "first-order")
    logs = pd.read_csv(tmp_path / "demonstrations.csv", dtype=str)
    chances = [
        result.policies[e]["replace"].reindex(rows.state) for e, rows in logs.groupby("environment")
    ]
    assert 115 <= np.nansum(np.concatenate(chances)) <= 135
    assert sum(each.steps + each.dropped_steps for each in result.evidence.values()) == 15_406


NUMBERED = "episode,step,state,action\n" + "".join(
    f"1,{step},{cells}\n"
    for step, cells in enumerate(
        ["2,0", "1,1.0", "2.0,1", "NA,0", "1,0", "2,NA", "1,0", "2,0", "1,1"]
    )
)


def test_spellings_of_a_number_merge_and_na_is_a_gap(tmp_path):
    files = {"transitions.csv": None, "initial.csv": None, "demonstrations.csv": NUMBERED}
    problem = pycal.read_problem(write(tmp_path / "numbers", files))
    assert (problem.states, problem.actions) == (("1", "2"), ("0", "1"))
    assert problem.evidence["all"].gaps == 2
    files["demonstrations.csv"] += "1,9,idle,0\n1,10,1,0\n"
    assert pycal.read_problem(write(tmp_path / "mixed", files)).states == ("2", "1", "idle")
    files["problem.toml"] = "format_version = 2\ndiscount = 0.9"
    assert len(pycal.read_problem(write(tmp_path / "stored", files)).states) == 5


def test_a_folder_of_format_version_1_is_taken_as_written(tmp_path):
    files = {"transitions.csv": None, "initial.csv": None, "old.csv": LOGS}
    files["demonstrations.csv"] = NUMBERED.replace("action", "action,dones")
    files["problem.toml"] = "format_version = 1\ndiscount = 0.9"
    problem = pycal.read_problem(write(tmp_path / "old", files))
    assert (problem.states, problem.actions) == (("2", "1", "2.0", "NA"), ("0", "1.0", "1", "NA"))
    pycal.write_problem(problem, tmp_path / "new")
    assert_same(pycal.read_problem(tmp_path / "new"), problem)


def test_a_table_may_be_compressed(tmp_path):
    files = {"transitions.csv": None, "Transitions.csv.gz": gzip.compress(TRANSITIONS.encode())}
    clean = pycal.read_problem(write(tmp_path / "clean"))
    assert_same(pycal.read_problem(write(tmp_path / "packed", files)), clean)


def test_a_stored_folder_of_format_version_2_opens_whole():
    problem = pycal.read_problem(ROOT / "tests/files/version2/problem")
    assert (problem.weights, problem.states) == ({"a": 2.5, "b": 1}, ("0 to 10", "10 to 20"))
    predicted = pycal.solve(problem, epsilon=1).predict(pd.DataFrame({"Wear": [3]}), "b")
    assert predicted.to_numpy().tolist() == [[1, 0]]


def test_a_cost_class_is_not_stored_under_the_name_of_another(tmp_path):
    class Narrower(pycal.data.COST_CLASSES.classes["box"]):
        pass

    with pytest.raises(pycal.InputError, match="Narrower, and 'box' would be read as another"):
        pycal.write_problem(pycal.instances.replacement().replace(cost_class=Narrower()), tmp_path)
