"""Nothing in a log is ignored in silence, and a refusal names its cause."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import pycal
from pycal import InputError
from pycal.files import read_source
from tests.logs.shops import DAYS, FORMS, logged, pattern, read, saved, shop_log

LOG = shop_log()


@pytest.mark.parametrize("form", FORMS)
def test_unused_columns_are_listed_and_the_list_is_stored(tmp_path, form):
    problem = read(saved(LOG.assign(truncated=False), form, tmp_path))
    assert problem.notes[0] == "These columns of the log are not used: chain, truncated."
    pycal.write_problem(problem, tmp_path / "problem")
    assert pycal.read_problem(tmp_path / "problem").notes == problem.notes
    assert "not used" not in " ".join(read(saved(LOG, form, tmp_path), group="chain").notes)


def test_unused_columns_in_a_folder_are_listed(tmp_path):
    LOG.to_csv(tmp_path / "demonstrations.csv")
    (tmp_path / "problem.toml").write_text('discount = 0.9\nestimator = "frequencies"')
    assert "not used: number 1 (no heading), chain." in pycal.read_problem(tmp_path).notes[-1]


@pytest.mark.parametrize("steps", ["none", "again", "onward", "newest first"])
def test_end_flags_cut_a_log_without_episodes(steps):
    log = LOG.assign(terminated=LOG["step"] == DAYS - 1).drop(columns="episode")
    dated = log.assign(step=pd.date_range("2023-01-01", periods=len(log)), environment=0)
    logs = {"none": log.drop(columns="step"), "again": log, "onward": dated}
    problem = read(logs.get(steps, dated[::-1]), episode=None)
    cut = pd.DataFrame({name: logged(problem, name) for name in ("episode", "terminated")})
    assert cut.groupby("episode").size().tolist() == [DAYS] * 4
    assert cut.groupby("episode")["terminated"].last().all()


def test_end_states_cut_a_log_without_episodes():
    log = pd.DataFrame({"state": ["full", "low", "shut", "full", "shut", "low"], "action": "wait"})
    problem = read(log, episode=None, ends="shut")
    assert pattern(logged(problem, "episode")) == [0, 0, 1, 2]
    assert logged(problem, "terminated") == [False, True, True, False]


@pytest.mark.parametrize("words", [("1.00", "0.00"), ("1,0", "0,0"), ("1.0e+00", "-0"), ("Y", "")])
def test_spellings_of_a_flag(words):
    last = LOG["step"] == DAYS - 1
    problem = read(LOG.assign(terminated=np.where(last, *words)))
    assert logged(problem, "terminated") == last.tolist()
    assert "terminated" not in " ".join(problem.notes)


def test_an_empty_flag_beside_false_ones_is_noted():
    flags = pd.Series(False, LOG.index, "boolean").mask(LOG["step"] == DAYS - 1)
    assert "In terminated, 4 cells are empty" in read(LOG.assign(terminated=flags)).notes[0]


def test_cells_merged_down_a_column_are_filled_and_across_columns_refused(tmp_path):
    LOG.set_index(["environment", "episode", "step"]).to_excel(path := tmp_path / "log.xlsx")
    assert logged(read(path), "episode") == LOG["episode"].tolist()
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("E4:F4")
    book.save(path)
    with pytest.raises(InputError, match="row 4 has cells that are merged across"):
        read(path)


def test_a_stata_file_is_read_with_its_dates_and_value_labels(tmp_path):
    log = LOG.assign(step=pd.date_range("2023-01-01", periods=DAYS, freq="MS")[LOG["step"]])
    labels = {"action": {0: "wait", 1: "order"}}
    log.to_stata(path := tmp_path / "log.dta", convert_dates={"step": "tm"}, value_labels=labels)
    problem = read_source(path, discount=0.9, estimator="frequencies")
    assert (problem.actions, logged(problem, "step")) == (("wait", "order"), LOG["step"].tolist())


def test_another_programs_file_is_named(tmp_path):
    (tmp_path / "log.sav").write_bytes(b"$FL2\0")
    with pytest.raises(InputError, match="does not read SPSS files"):
        read_source(tmp_path / "log.sav", discount=0.9)


def test_another_librarys_table_is_named():
    import pyarrow

    result = pycal.solve(read(LOG), "first-order", epsilon=1)
    for use in (read, result.predict, lambda table: pycal.Environment(demonstrations=table)):
        with pytest.raises(InputError, match=r"pyarrow Table.*\.to_pandas\(\)"):
            use(pyarrow.table(LOG))


def test_a_misspelt_argument_is_named():
    with pytest.raises(InputError, match="no argument 'enviroment'; did you mean environment"):
        read(LOG, enviroment="chain")


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("1,soon,0,0,", "must be a number"),
        ("1,2,0,0,,x", "more cells"),
        ("1,2,0,0,,x,y", "too many cells"),
        ('1,2,0,0,"', "never closed"),
    ],
)
def test_an_error_names_the_line_that_an_editor_shows(tmp_path, ending, last, cause):
    lines = ['"Stock', 'take"', 'episode,step,state,action,"free', 'text"', '1,0,0,0,"a', "", 'b"']
    lines += ["", "1,1,0,0,", last]
    (tmp_path / "log.csv").write_bytes(ending.join(lines).encode())
    with pytest.raises(InputError, match=f"line {len(lines)} .*{cause}"):
        read(tmp_path / "log.csv")
