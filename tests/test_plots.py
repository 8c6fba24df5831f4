import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import pycal
from pycal import plots


@pytest.fixture
def ax():
    return Figure().subplots()


def test_profiles_count_only_runs_that_come_close_to_the_best(ax):
    runs = pd.DataFrame(
        [("p", "a", 1, 1), ("p", "b", 1, 4), ("q", "a", 9, 1), ("q", "b", 1, 2)],
        columns=["problem", "method", "objective", "seconds"],
    ).assign(epsilon=0.1, solver="default")
    a, b = plots.profiles(runs, ax=ax).lines
    assert a.get_xydata().tolist() == [[1, 0.5], [4, 0.5], [8, 0.5]]
    assert b.get_xydata().tolist() == [[1, 0.5], [4, 1], [8, 1]]


def test_arrows_point_where_the_policy_goes(ax):
    policy = pd.DataFrame({"up": [0, 1], "right": [1, 0]})
    up, right = plots.arrows(policy, (1, 2), ax=ax).collections
    assert (up.X.tolist(), np.sign(up.V).tolist(), ax.yaxis_inverted()) == ([1], [-1], True)
    assert (right.X.tolist(), np.sign(right.U).tolist()) == ([0], [1])
    with pytest.raises(pycal.InputError, match="4 states"):
        plots.arrows(policy, (2, 2), ax=ax)
