"""Different labels never merge, one label never splits, and a missing value is no label."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import pycal
from pycal import Environment, InputError, Problem
from tests.logs.shops import DAYS, FORMS, logged, pattern, read, renamed, saved, shop_log
from tests.problems import SEEDS

COMPOSED, DECOMPOSED = "Besan\u00e7on", "Besanc\u0327on"
LONG = ["9100000000000000001", "9100000000000000002"]
DIFFERENT = [["3.2", "3.20"], ["009", "9"], LONG, ["-" + x for x in LONG], ["1e2", "100"]]
SAME = [[COMPOSED, DECOMPOSED], ["8", "8.0"], ["0.0", "-0.0"], ["Le Puy", "Le\xa0Puy"]]


def assert_read_like(problem, log):
    assert len(problem.environments) == 2
    for role in ("episode", "state", "action", "next_state"):
        assert pattern(logged(problem, role)) == pattern(log[role])
    assert len(problem.states) == 3
    assert pattern(logged(problem, "episode_group")) == pattern(log["chain"])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("labels", DIFFERENT)
def test_labels_that_are_equal_as_floats_stay_apart_in_every_role(tmp_path, form, labels):
    log = shop_log()
    for role in ("environment", "episode", "chain", "state", "action"):
        log = renamed(log, role, labels)
    problem = read(saved(log, form, tmp_path), group="chain")
    assert_read_like(problem, log)
    pycal.write_problem(problem, tmp_path / "problem")
    again = pycal.read_problem(tmp_path / "problem")
    assert_read_like(again, log)
    assert again.estimates.fingerprint == problem.estimates.fingerprint


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("spellings", SAME)
def test_two_spellings_are_one_label_in_every_role(tmp_path, form, spellings):
    log = clean = shop_log()
    for role in ("environment", "episode", "chain", "state", "action"):
        log = renamed(log, role, [spellings[0], "501"])
    log[1::2] = log[1::2].replace(*spellings)
    assert_read_like(read(saved(log, form, tmp_path), group="chain"), clean)


@given(SEEDS)
def test_random_labels_keep_their_identity_through_a_file_and_a_folder(tmp_path_factory, seed):
    rng, folder, log = np.random.default_rng(seed), tmp_path_factory.mktemp("log"), shop_log()
    pool = ["4.5", "4.50", "04.5", "45", "045", "4.5e1", "+45", "45.00", *LONG, COMPOSED, "-x"]
    pool = pool[: rng.integers(4, len(pool) + 1)]
    for role in ("environment", "episode", "chain", "state", "action"):
        log = renamed(log, role, rng.permutation(pool).tolist())
    problem = read(saved(log, "csv", folder), group="chain")
    assert_read_like(problem, log)
    pycal.write_problem(problem, folder / "problem")
    assert_read_like(pycal.read_problem(folder / "problem"), log)


def test_next_states_may_be_written_with_fixed_decimals(tmp_path):
    log = shop_log().astype({"next_state": float})
    log.to_csv(tmp_path / "log.csv", index=False, float_format="%.3f")
    assert logged(read(tmp_path / "log.csv"), "next_state") == log["next_state"].tolist()


def test_the_default_estimator_tells_close_labels_apart():
    log = renamed(shop_log(60), "state", ["3.2", "3.20"])
    log["action"] = np.where(log["state"] == "3.20", "order", "wait")
    problem = pycal.from_logs(log, 0.9)
    assert "'3.2' and '3.20' are different labels" in " ".join(problem.notes)
    result = pycal.solve(problem, "first-order", epsilon=1)
    chances = result.predict(pd.DataFrame({"state": ["3.20", "3.2", "502.0", "#N/A"]}))
    assert chances["order"].tolist() == pytest.approx([1, 0, 0, np.nan], abs=0.1, nan_ok=True)
    with pytest.raises(InputError, match=r"'3.2' or '3.20'.*dtype=str"):
        result.predict(pd.DataFrame({"state": [3.2]}))


@pytest.mark.parametrize(
    ("labels", "asked"),
    [
        ([COMPOSED, "Dole"], [DECOMPOSED, "Dole", "NA"]),
        (["0.50", "007"], [0.5, 7, None]),
        (["0.50", "007"], ["0.500", "007", ".b"]),
        (["TRUE", "FALSE"], [True, False, "NA"]),
    ],
)
def test_predict_finds_a_label_under_another_spelling(labels, asked):
    log = shop_log().drop(columns="next_state").assign(state=lambda log: log["state"] % 2)
    log = log.assign(action=log["state"], state=log["state"].map(dict(enumerate(labels))))
    result = pycal.solve(read(log), "first-order", epsilon=1)
    chances = result.predict(pd.DataFrame({"state": asked}))[1]
    assert chances.tolist() == pytest.approx([0, 1, np.nan], nan_ok=True)


@pytest.mark.parametrize("role", ["environment", "episode", "state", "action"])
@pytest.mark.parametrize("cell", [9.1e18, "9.12346E+18"])
def test_a_label_that_has_lost_digits_is_refused(role, cell):
    with pytest.raises(InputError, match="lost its last digits"):
        read(shop_log().drop(columns="next_state").assign(**{role: cell}))


def test_long_integers_beside_an_empty_cell_in_parquet(tmp_path):
    import pyarrow
    import pyarrow.parquet

    states = [int(LONG[0]), int(LONG[1])] * 3 + [None]
    table = pyarrow.table({"episode": [1] * 7, "state": states, "action": [0] * 7})
    pyarrow.parquet.write_table(table, tmp_path / "log.parquet")
    assert read(tmp_path / "log.parquet").states == tuple(map(int, LONG))


@pytest.mark.parametrize("role", ["state", "action"])
@pytest.mark.parametrize(
    ("labels", "codes"),
    [
        (["1", "2"], ["NA", ".", ".z", "None", "\\N", "#WERT!", "-"]),
        (["TRUE", "FALSE"], ["NA", "nan", "?", "#N/A"]),
        (["few", "many"], ["NA", "NULL", "<NA>", ".a", "#REF!", "#NAME?"]),
    ],
)
def test_a_missing_value_is_a_gap(tmp_path, role, labels, codes):
    log = shop_log().drop(columns="next_state")
    log[role] = (log[role] % 2).map(dict(enumerate(labels)))
    log.loc[[2, 5, 10, 13, 18, 21, 26][: len(codes)], role] = codes
    (folder := tmp_path / "folder").mkdir()
    (folder / "problem.toml").write_text('discount = 0.9\nestimator = "frequencies"')
    log.to_csv(folder / "demonstrations.csv", index=False)
    places = {name: Environment(demonstrations=rows) for name, rows in log.groupby("environment")}
    problems = [read(saved(log, form, tmp_path)) for form in FORMS]
    for problem in (
        pycal.read_problem(folder),
        Problem(places, 0.9, estimator="frequencies"),
        *problems,
    ):
        assert set(map(str, logged(problem, role))) == set(labels)
        assert sum(each.gaps for each in problem.evidence.values()) == len(codes)
    assert f"In {role}, {len(codes)} cells were read as missing" in " ".join(problems[0].notes)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("role", ["environment", "episode", "chain", "step", "terminated"])
@pytest.mark.parametrize("code", ["NA", "#DIV/0!"])
def test_a_missing_value_is_refused_where_no_gap_is_possible(tmp_path, form, role, code):
    log = shop_log().assign(terminated=0).astype(str)
    log.loc[DAYS - 1, role] = code
    with pytest.raises(InputError, match=f"{role} (is|must).*'{code}'"):
        read(saved(log, form, tmp_path), group="chain")


def test_a_missing_episode_is_refused_in_a_table_of_demonstrations():
    log = renamed(shop_log(), "episode", ["NA", "501"]).drop(columns="environment")
    with pytest.raises(InputError, match="the episode 'NA' is a missing value"):
        Problem({"town": Environment(demonstrations=log)}, 0.9)


def test_words_that_may_be_names_stay_labels():
    log = renamed(renamed(shop_log(), "environment", ["NA", "EU"]), "action", ["None", "-"])
    problem = read(renamed(log, "state", ["NA", "low"]), states=["NA", "low", "502"])
    assert (list(problem.mdps), problem.actions) == (["NA", "EU"], ("None", "-"))
    assert len(logged(problem, "state")) == len(log)
    assert "In environment, 'NA' was read as a label" in " ".join(problem.notes)
    assert "NA" in read(renamed(log, "state", ["NA", "low"]), as_written=True).states


def test_a_word_among_numbers_is_noted_and_spaces_may_group_thousands():
    log = renamed(shop_log(), "state", ["1 200,5", "12\xa0000"])
    assert read(log).states == (502, 1200.5, 12000)
    assert "'<5' is not a number" in read(renamed(shop_log(), "state", ["<5", "7"])).notes[0]


def test_an_end_is_one_spelling_only():
    log = pd.DataFrame({"episode": 1, "state": ["3.2", "5", "3.2", "3.20"], "action": "wait"})
    assert logged(read(log, ends=["3.20"]), "terminated") == [False, False, True]


@pytest.mark.parametrize(
    ("labels", "states"),
    [
        ([COMPOSED, DECOMPOSED], (COMPOSED, DECOMPOSED, "502")),
        ([".a", "1"], (".a", "1", "502")),
        (["NA", "low"], ("NA", "low", "502")),
        (["1", "1.00"], ("1", "502")),
    ],
)
def test_a_folder_of_version_2_keeps_its_labels_and_steps(tmp_path, labels, states):
    log = renamed(shop_log(), "state", labels).assign(step=lambda log: log["step"] * 10**4 + 12019)
    log.to_csv(tmp_path / "demonstrations.csv", index=False)
    settings = 'format_version = 2\ndiscount = 0.9\nestimator = "frequencies"'
    (tmp_path / "problem.toml").write_text(settings)
    problem = pycal.read_problem(tmp_path)
    pycal.write_problem(problem, tmp_path / "copy")
    for each in (problem, problem.replace(discount=0.8), pycal.read_problem(tmp_path / "copy")):
        assert (each.states, logged(each, "step")) == (states, log["step"].tolist())
