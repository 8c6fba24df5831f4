import numpy as np
import pandas as pd
import pytest

import pycal
from tests.problems import machines


def wards(count):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"<Ward>": np.arange(240) % count, "Bed": np.arange(240) // 40})
    log["Pain"] = rng.choice(["low", "high"], 240)
    log["Dose"] = np.where(rng.random(240) < 0.1 + 0.8 * (log["Pain"] == "high"), "$5$", "none")
    roles = {"environment": "<Ward>", "episode": "Bed", "state": "Pain", "action": "Dose"}
    return pycal.from_logs(log, 0.9, **roles, estimator="frequencies")


def test_a_report_is_a_result_with_a_page_in_the_users_words(tmp_path):
    report = pycal.report(wards(2), tmp_path, samples=3)
    assert pycal.read_result(tmp_path).epsilon == report.home.epsilon
    choice = pycal.choose_epsilon(report.problem)
    assert report.home.epsilon == choice.epsilon
    pd.testing.assert_frame_equal(report.home.table, choice.table)
    assert choice.verdict in report.advice()[0]
    new = pycal.read_result(tmp_path / "new-place").predict(pd.DataFrame({"Pain": ["high"]}))
    assert new["$5$"][0] == pytest.approx(0.9, abs=0.1)
    page = (tmp_path / "report.html").read_text()
    assert "In each known &lt;Ward&gt;" in page
    assert "<Ward>" not in page
    assert page.count("<img") == 3
    assert "http" not in "".join(part.partition('">')[2] for part in page.split("base64"))
    report.for_new.save(tmp_path)
    assert not (tmp_path / "report.html").exists()


def test_one_environment_and_a_given_epsilon(tmp_path):
    said = " ".join(repr(pycal.report(wards(1), tmp_path, epsilon=0.5, samples=2)).split())
    assert "ε = 0.5, as given" in said
    assert "It takes a second <Ward>" in said


def test_refusals_come_before_any_work(tmp_path):
    with pytest.raises(pycal.InputError, match="two or more episodes"):
        pycal.report(machines(), tmp_path)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(pycal.InputError, match=r"report\.html"):
        pycal.report(wards(1), tmp_path)
    pycal.solve(wards(1), epsilon=1).save(tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"
