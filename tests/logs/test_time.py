"""Time runs forward, however it is written."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import pycal
from pycal import InputError
from tests.logs.shops import DAYS, FORMS, logged, pattern, read, saved, shop_log
from tests.problems import SEEDS

WINTER = pd.date_range("2022-12-20", periods=50)
MONTHS = pd.date_range("2021-08-01", periods=30, freq="MS")


def timed(times):
    log = shop_log(len(times)).drop(columns=["next_state", "chain"])
    return log.assign(step=[times[day] for day in log["step"]])


def assert_in_order(problem, days):
    clean = shop_log(days)
    assert logged(problem, "step") == clean["step"].tolist()
    assert logged(problem, "state") == clean["state"].tolist()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "times", [WINTER, WINTER.strftime("%d/%m/%Y"), range(1990, 2000), ["9:30", "10:00", "10:30"]]
)
def test_an_unnamed_time_that_runs_backward_is_refused(tmp_path, form, times):
    log = timed(times).rename(columns={"step": "Period"})
    assert_in_order(read(saved(log, form, tmp_path)), len(times))
    with pytest.raises(InputError, match=r"Period goes back in time.*step='Period'"):
        read(saved(log[::-1], form, tmp_path))


def test_columns_that_only_resemble_times_are_passed_over():
    log, rng = shop_log(40).drop(columns="step"), np.random.default_rng(0)
    log["ages"] = rng.choice(["05-09", "10-14"], len(log))
    log["wait"] = pd.to_timedelta(-np.arange(len(log)), "s")
    log["tags"] = [("new", ["sale"])] * len(log)
    assert_in_order(read(log), 40)


def test_dates_in_the_index_are_checked_too():
    with pytest.raises(InputError, match="index goes back in time"):
        read(timed(WINTER).set_index("step").rename_axis(None)[::-1])


def test_other_dates_need_not_run_forward():
    log = timed(WINTER).rename(columns={"step": "sold"})
    log["edited"] = np.random.default_rng(0).permutation(log["sold"])
    assert_in_order(read(log), len(WINTER))
    with pytest.raises(InputError, match=r"edited goes back.*step=None"):
        read(log.drop(columns="sold"))
    assert "although edited goes back" in read(log.drop(columns="sold"), step=None).notes[0]


@pytest.mark.parametrize("convert", [str, int, float, lambda text: f"{int(text)}.0"])
def test_months_before_their_year(convert):
    assert_in_order(read(timed([*map(convert, MONTHS.strftime("%m%Y"))])), len(MONTHS))


@pytest.mark.parametrize("form", ["%m%y", "%y%m", "%d%m%y", "%y%m%d"])
def test_packed_dates_with_a_short_year_need_their_format(form):
    log = timed(MONTHS.strftime(form).astype(int))
    with pytest.raises(InputError, match=f"date_format.*{form}.*none for numbers"):
        read(log)
    assert_in_order(read(log, date_format=form), len(MONTHS))


@pytest.mark.parametrize("form", ["%m/%d", "%d.%m.", "%b %d", "%d-%b", "%m%d", "%d%m", "%j"])
@pytest.mark.parametrize("named", [False, True])
def test_days_without_a_year_are_refused_across_new_year(form, named):
    with pytest.raises(InputError, match="no year"):
        read(timed(WINTER.strftime(form)), date_format=form if named else None)


def test_a_time_of_day_is_no_month_and_year():
    log = timed(["9:30", "10:00", "10:30", "11:00"])
    with pytest.raises(InputError, match="give date_format"):
        read(log)
    assert_in_order(read(log, date_format="%H:%M"), 4)


def test_days_without_a_year_are_read_within_one_year():
    assert_in_order(read(timed(WINTER[12:].strftime("%d/%m")), date_format="%d/%m"), 38)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("period", ["20ms", "2500ms"])
def test_fractions_of_a_second(tmp_path, form, period):
    times = pd.date_range("2023-02-01 09:00", periods=DAYS, freq=period)
    assert_in_order(read(saved(timed(times), form, tmp_path)), DAYS)
    assert_in_order(read(timed(times.strftime("%d %b %Y %H:%M:%S.%f"))), DAYS)


@pytest.mark.parametrize("start", ["2023-03-11 01:30", "2023-11-04 00:30"])
@pytest.mark.parametrize("period", ["2h", "3h", "4h", "6h", "12h"])
def test_a_change_of_the_clocks_is_no_gap(start, period):
    zone = "America/Denver"
    by_wall = pd.date_range(start, periods=30, freq=period).tz_localize(zone)
    by_utc = pd.date_range(start, periods=30, freq=period, tz=zone)
    for times in (by_wall, by_wall.astype(str), by_wall.tz_convert(None), by_utc.tz_localize(None)):
        assert_in_order(read(timed(times)), 30)


def test_rounds_that_are_often_an_hour_off_are_irregular():
    hours = np.cumsum([4, 4, 4, 5, 4, 4, 3] * 3)
    with pytest.raises(InputError, match="irregular"):
        read(timed(pd.Timestamp("2023-06-01") + pd.to_timedelta(hours, "h")))


@pytest.mark.parametrize("times", [MONTHS, pd.date_range("2023-02-01", periods=30, freq="8h")])
def test_serial_dates_are_named_and_can_be_read(times):
    log = timed((times - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1))
    with pytest.raises(InputError, match=f"Excel's serial dates.*{times[0]:%Y-%m-%d}"):
        read(log)
    assert_in_order(read(log, date_format="excel"), 30)


def test_numbers_that_look_like_dates_are_stored_as_numbers(tmp_path):
    log = shop_log().assign(step=lambda log: log["step"] + 202101)
    pycal.write_problem(read(log, date_format="none"), tmp_path)
    assert logged(pycal.read_problem(tmp_path), "step") == log["step"].tolist()


@given(SEEDS)
def test_random_dates_are_read_in_order_or_refused(seed):
    rng = np.random.default_rng(seed)
    start = pd.Timestamp("1995-01-01") + pd.Timedelta(days=rng.integers(12_000))
    times = pd.date_range(start, periods=rng.integers(14, 80), freq=rng.choice(["D", "7D", "MS"]))
    day, month, year = "%d", rng.choice(["%m", "%b"]), rng.choice(["%Y", "%y", ""])
    orders = [[day, month, year], [month, day, year], [year, month, day], [month, year]]
    form = rng.choice(["", "/", "-", " "]).join(filter(None, orders[rng.integers(4)]))
    log = timed(times.strftime(form))
    log = log.iloc[::-1].sort_values("episode", kind="stable") if rng.random() < 0.5 else log
    try:
        problem = read(log)
    except InputError:
        assert not ("%Y" in form and "%b" in form and "%d" in form and len(form) > 6)
    else:
        assert pattern(logged(problem, "state")) == pattern(shop_log(len(times))["state"])
        assert logged(problem, "action") == shop_log(len(times))["action"].tolist()
