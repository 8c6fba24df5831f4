"""From one table, as it was logged, to probabilities for new rows."""

import io

import numpy as np
import pandas as pd
import pytest

import pycal
from pycal import InputError
from pycal.cli import main
from tests.problems import SHARED

MONTHS = pd.date_range("2019-11-01", periods=6, freq="MS")
LOG = pd.DataFrame(
    {
        "Depot": ["north"] * 6 + ["south"] * 6,
        "Van no": [7] * 6 + [7] * 6,
        "Month": [*MONTHS, *MONTHS],
        "Miles": [100, 9000, 12500, 300, 5000, 14999, 0, 4000, 8000, 50, 7000, 200],
        "Serviced": ["no", "no", "yes", "no", "no", "yes", "no", "no", "yes", "no", "yes", "no"],
    }
)
ROLES = {"environment": "Depot", "episode": "Van no", "step": "Month"}
ROLES |= {"state": "Miles", "action": "Serviced"}
FLAGS = [f"--column={role}={name}" for role, name in ROLES.items()]
FLAGS += ["--bin=Miles=5000", "--discount=0.9"]


def read(source=LOG, **changes):
    settings = ROLES | {"bins": {"Miles": 5000}, "estimator": "frequencies"} | changes
    return pycal.from_logs(source, 0.9, **settings)


def steps(times, **settings):
    states = np.arange(len(times)) % 2
    log = pd.DataFrame({"episode": 1, "step": times, "state": states, "action": "go"})
    return pycal.from_logs(log, 0.9, **settings).environments["all"].demonstrations.step.tolist()


def assert_clean(problem):
    assert problem.states == ("0 to 5000", "5000 to 10000", "10000 to 15000")
    assert (problem.actions, list(problem.mdps)) == (("no", "yes"), ["north", "south"])
    moves = problem.mdps["south"].transitions.toarray()
    assert moves[[0, 2, 3]] == pytest.approx(np.array([[1 / 3, 2 / 3, 0], [0, 0, 1], [1, 0, 0]]))


WRITERS = {
    "log.csv": lambda path: LOG.to_csv(path, index=False),
    "log.csv.gz": lambda path: LOG.iloc[[0, 6, *range(11, 6, -1), *range(1, 6)]].to_csv(path),
    "semicolons.csv": lambda path: LOG.astype({"Miles": float}).to_csv(
        path, sep=";", decimal=",", date_format="%d.%m.%Y"
    ),
    "two lines.csv": lambda path: LOG.rename(columns={"Van no": "VAN\nNO."}).to_csv(path),
    "joined.csv": lambda path: path.write_text(
        LOG[:6].to_csv(index=False) + "\n" + LOG[6:].to_csv(index=False)
    ),
    "log.xlsx": lambda path: LOG.to_excel(path, startrow=3, startcol=1, index=False),
    "log.parquet": lambda path: LOG.set_index(["Depot", "Month"]).to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_kind_of_file_gives_the_hand_counted_problem(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_clean(read(tmp_path / name))


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y-%m", "%m/%Y", "%b %Y", "%b-%y"),
        *("%B %d, %Y", "%d %b %Y", "%Y%m%d", "%Y%m", "%d%m%Y", "%Y/%m/%d %H:%M", "%a, %d %B %Y"),
    ],
)
def test_months_in_the_usual_spellings(spelling):
    assert steps(MONTHS.delete(3).strftime(spelling)) == [0, 1, 2, 4, 5]


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2020-03-26", periods=6, tz="Europe/London"),
        pd.date_range("2020-01-31", periods=6, freq="ME").date,
        pd.date_range("2020-12-14", periods=6, freq="7D").strftime("%G-W%V"),
        pd.date_range("2020-01-01", periods=6, freq="28D"),
        pd.date_range("2020-01-01", periods=6, freq="6h"),
        pd.period_range("2020Q3", periods=6, freq="Q"),
        pd.to_datetime(
            ["2020-01-06", "2020-01-14", "2020-01-19", "2020-01-27", "2020-02-03", "2020-02-10"]
        ),
        pd.period_range("2020Q3", periods=6, freq="Q").astype(str),
        pd.date_range("2020-10-24 23:00", periods=6, freq="h", tz="Europe/London"),
        pd.to_timedelta([0, 14, 29, 42, 56, 70], "D"),
        [0, 5, 10, 15, 20, 25],
    ],
)
def test_other_periods_with_one_missing(times):
    assert steps(pd.Index(times).delete(3)) == [0, 1, 2, 4, 5]


def test_a_tie_between_day_and_month_is_refused_until_it_is_settled():
    times = ["01/02/2020", "01/03/2020", "01/04/2020", "01/06/2020"]
    with pytest.raises(InputError, match=r"row 0 .*'01/02/2020'.*date_format"):
        steps(times)
    assert steps(times, date_format="%d/%m/%Y") == [0, 1, 2, 4]


@pytest.mark.parametrize("days", [[0, 3, 13, 60, 62, 200], [0, 7, 14, 15, 21, 28]])
def test_irregular_spacing_is_refused(days):
    for times in (days, pd.Timestamp("2020-01-06") + pd.to_timedelta(days, "D")):
        with pytest.raises(InputError, match=r"irregular.*give no step column"):
            steps(times)


@pytest.mark.parametrize("column", [None, "Miles", "Serviced"])
def test_no_transition_crosses_a_gap(column):
    log = (
        LOG.drop(9) if column is None else LOG.assign(**{column: LOG[column].mask(LOG.index == 9)})
    )
    problem = read(log)
    evidence = problem.evidence["south"]
    assert (evidence.gaps, evidence.steps) == (1, 5)
    assert problem.mdps["south"].transitions.toarray()[3].tolist() == [1, 0, 0]
    assert "gaps" in repr(pycal.solve(problem, "first-order", epsilon=1))


def clinic():
    stages = [["mild", "severe", "dead"], ["mild", "mild", "severe", "mild"]] * 3
    rows = [(n, stage) for n, each in enumerate(stages) for stage in each]
    log = pd.DataFrame(rows, columns=["episode", "state"])
    return log.assign(action=log["state"].map({"mild": "wait", "severe": "treat"}))


def test_an_end_is_suggested_and_then_counts():
    counted = pycal.from_logs(clinic(), 0.9, estimator="frequencies")
    summary = " ".join(repr(pycal.solve(counted, epsilon=1)).split())
    assert "3 of 6 episodes stop in the state 'dead'" in summary
    assert "ends=['dead']" in summary
    assert (
        "'treat' is unavailable in 1 of 2 states, only because no log shows it there: mild"
        in summary
    )
    problem = pycal.from_logs(clinic(), 0.9, ends=["dead"], estimator="frequencies")
    assert problem.first.terminated[[0, 1], [0, 1]].tolist() == [0, 0.5]
    assert problem.first.endings.labels == ("dead",)
    chances = pycal.solve(problem, epsilon=1).predict(clinic()[:3])
    assert chances["treat"].tolist() == pytest.approx([0, 1, np.nan], nan_ok=True)


def test_a_state_of_several_columns_with_edges():
    log = LOG.assign(Load=["full", "empty"] * 6)
    problem = read(log, state=["Load", "Miles"], bins={"miles": [1000, 10000]})
    assert problem.states[:3] == tuple(
        f"Load full, Miles {band}" for band in ("below 1000", "1000 to 10000", "10000 or more")
    )


def test_numbers_come_out_in_order_however_they_are_spelt(tmp_path):
    (tmp_path / "log.csv").write_text("episode,state,action\n1,10,1\n1,9.0,0\n1,10.0,1\n1,9,NA\n")
    problem = pycal.from_logs(tmp_path / "log.csv", 0.9)
    assert (problem.states, problem.actions) == ((9, 10), (0, 1))


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({}, {"state": "Km", "bins": None}, "Km, for the state, is missing.*Depot, Van no, Month"),
        ({}, {"step": "Date"}, "Date, for the step, is missing"),
        ({}, {"bins": {"Miles": 0}}, "bins of Miles"),
        ({}, {"bins": {"Miles": [5, 1]}}, "bins of Miles"),
        ({}, {"bins": {"Month": 1}}, "'Month'; choose from: Miles"),
        ({}, {"ends": ["scrapped"]}, "no row of Miles has the end 'scrapped'"),
        ({}, {"ends": [9000]}, "line 2 .*its log goes on"),
        ({"Miles": "12k"}, {}, "line 5 .*Van no '7'.*Miles must be a number; got '12k'"),
        ({"Miles": "12,500"}, {}, "line 5 .*decimals or thousands"),
        ({"Month": "soon"}, {}, "line 5 .*Month must hold .* 'soon'"),
        ({"Month": "2020-01-01"}, {}, "line 5 .*'2020-01-01'.*repeated"),
        ({"Van no": ""}, {}, "line 5 .*the Van no is empty"),
        ({"Serviced": "No"}, {}, "line 5 .*letter case"),
    ],
)
def test_bad_input_is_named_in_the_users_words(tmp_path, change, settings, message):
    log = LOG.assign(Month=LOG["Month"].dt.strftime("%Y-%m-%d")).astype(object)
    log.loc[3, list(change)] = list(change.values())
    log.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "log.csv", **settings)


@pytest.mark.parametrize(("mark", "clear"), [(" ", True), ("'", True), (".", False), (",", False)])
def test_thousands_as_text_in_a_workbook(tmp_path, mark, clear):
    miles = LOG["Miles"].map(lambda each: f"{each:,}".replace(",", mark))
    LOG.assign(Miles=miles).to_excel(tmp_path / "log.xlsx")
    if clear:
        assert_clean(read(tmp_path / "log.xlsx"))
    else:
        with pytest.raises(InputError, match=r"row 3 .*decimals or thousands"):
            read(tmp_path / "log.xlsx")


def test_actions_that_hardly_repeat_need_bins():
    miles = np.random.default_rng(0).integers(160_000, size=600)
    with pytest.raises(InputError, match=r'hardly repeat.*bins=\{"Miles": 5000\}'):
        pycal.from_logs(
            pd.DataFrame({"Miles": miles, "state": 0}), 0.9, action="Miles", episode=None
        )


def test_two_sheets_with_a_log_are_refused(tmp_path):
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        for year in ("2019", "2020"):
            LOG.to_excel(book, sheet_name=year)
    with pytest.raises(InputError, match="'2019' and '2020' both"):
        read(tmp_path / "log.xlsx")


def test_predict_takes_the_nearest_bin_and_survives_saving(tmp_path):
    log = LOG.assign(Miles=LOG["Miles"].replace({12500: 22500, 14999: 24000}), Load="full")
    pycal.write_problem(read(log, state=["Miles", "Load"]), tmp_path / "problem")
    result = pycal.solve(pycal.read_problem(tmp_path / "problem"), epsilon=1)
    result.save(tmp_path / "result")
    rows = pd.DataFrame({"Miles": [-1, 14900, 15100, 1e6, None], "Load": "full"}, list("abcde"))
    for each in (result, pycal.read_result(tmp_path / "result")):
        chances = each.predict(rows, environment="north")
        assert list(chances.index) == list("abcde")
        assert chances["yes"].tolist() == pytest.approx([0, 0, 1, 1, np.nan], abs=1e-6, nan_ok=True)
    with pytest.raises(InputError, match=r"row 'a'.*no state .*Load half"):
        result.predict(rows.assign(Load="half"))
    with pytest.raises(InputError, match="unknown environment 'west'"):
        result.predict(rows, environment="west")


def test_a_policy_is_judged_where_other_states_and_actions_were_seen():
    result = pycal.solve(read(), epsilon=0)
    elsewhere = pd.DataFrame(
        {"Miles": [20000, 0] * 2 + [20000], "Serviced": ["yes", "sell"] * 2 + ["yes"]}
    )
    problem = read(elsewhere.assign(**{"Van no": 1}), environment=None, step=None)
    scores = pycal.evaluate(result, problem)
    assert scores.filled.to_numpy() == pytest.approx(1)
    assert scores.mismatch.to_numpy() == pytest.approx(0)
    assert "filled in" in repr(scores)
    assert "filled in" not in repr(pycal.evaluate(result, read()))


def test_the_command_line(tmp_path, capsys):
    log, out = str(tmp_path / "log.xlsx"), str(tmp_path / "out")
    LOG.to_excel(log, index=False)
    assert main(["solve", log, *FLAGS, "--epsilon=0.1", "--out", out]) == 0
    assert main(["evaluate", out, log, "--discount=0.9"]) == 0
    capsys.readouterr()
    assert main(["predict", out, log, "--environment=north"]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    expected = pycal.read_result(out).predict(LOG, "north")
    assert printed[["no", "yes"]].to_numpy() == pytest.approx(expected.to_numpy())
    assert main(["solve", log, *FLAGS[:-1]]) == 2
    assert "--discount" in capsys.readouterr().err


@pytest.mark.skipif(not SHARED.exists(), reason="the bus records are not beside this checkout")
def test_the_bus_workbook():
    log = pd.read_excel(path := SHARED / "data/bus-engines-log.xlsx", engine="openpyxl")
    roles = {"environment": "Fleet", "episode": "Bus no", "step": "Month"}
    roles |= {"state": "Miles on engine", "action": "Engine replaced"}
    problem = pycal.from_logs(path, 0.99, **roles, bins={"Miles on engine": 5000})
    result = pycal.solve(problem, "first-order", epsilon=0.05)
    replaced = sum(result.predict(rows, name)["yes"].sum() for name, rows in log.groupby("Fleet"))
    assert 110 <= replaced <= 138


def test_a_death_may_come_on_any_day_and_one_after_a_gap_is_reported():
    log = clinic()
    log["step"] = MONTHS[log.groupby("episode").cumcount()]
    log.loc[[2, 9, 16], "step"] = pd.to_datetime(["2019-12-01", "2019-12-19", "2020-05-02"])
    problem = pycal.from_logs(log, 0.9, ends="dead", estimator="frequencies")
    assert problem.first.terminated[1, 1] == pytest.approx(2 / 5)
    assert "1 episodes end just after a gap" in " ".join(problem.notes)


def test_an_ending_may_be_a_flag_on_a_last_row_or_a_whole_label():
    log = clinic().assign(ward=1)
    flagged = log.assign(died=log["state"] == "dead", state=log["state"].replace("dead", None))
    for problem in (
        pycal.from_logs(flagged, 0.9, terminated="died"),
        pycal.from_logs(log, 0.9, state=["state", "ward"], ends="state dead, ward 1"),
    ):
        assert problem.first.terminated[[0, 1], [0, 1]].tolist() == [0, 0.5]


def test_dates_that_a_spreadsheet_half_converted_are_refused():
    with pytest.raises(InputError, match="one spelling; got '13/01/2021'"):
        steps([pd.Timestamp("2021-11-01"), pd.Timestamp("2021-12-01"), "13/01/2021"])


def test_readings_keep_their_face_value():
    assert_clean(read(LOG.assign(Miles=LOG["Miles"].map("{}%".format))))
    shares = pd.DataFrame({"state": np.float32([0.7, 0.9] * 2), "action": 0})
    states = pycal.from_logs(shares, 0.9, episode=None, bins={"state": 0.1}).states
    assert states == ("0.7 to 0.8", "0.9 to 1")
    with pytest.raises(InputError, match="all of Miles is read as 0 to 5000"):
        read(LOG.assign(Miles=LOG["Miles"] / 1000))


def test_a_blank_that_may_mean_doing_nothing_is_refused():
    with pytest.raises(InputError, match="most rows have no action"):
        read(LOG.assign(Serviced=LOG["Serviced"].replace("no", None)))
