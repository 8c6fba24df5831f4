"""A save that is killed at any point leaves either all the old files or all the new ones."""

import os
import signal
from itertools import count

import pandas as pd
import pytest

import pycal
from tests.problems import opposites

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")


def killed_at(fatal, save):
    """Run `save` in a process that is killed just before its change to the disk number `fatal`.

    Return whether it was killed. It is not if it makes fewer changes than that.
    """
    if not (child := os.fork()):
        calls = count()

        def killable(change):
            def call(*arguments, **settings):
                if next(calls) == fatal:
                    os.kill(os.getpid(), signal.SIGKILL)
                return change(*arguments, **settings)

            return call

        for name in ("rename", "replace", "unlink", "rmdir", "mkdir"):
            setattr(os, name, killable(getattr(os, name)))
        try:
            save()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def test_a_killed_save_leaves_the_old_result_or_the_new_one(tmp_path):
    by_epsilon = {epsilon: pycal.solve(opposites(epsilon), "mccormick") for epsilon in (0.1, 0.3)}
    seen = set()
    for fatal in count():
        by_epsilon[0.1].save(tmp_path)
        assert len(list(tmp_path.iterdir())) == 3
        if not killed_at(fatal, lambda: by_epsilon[0.3].save(tmp_path)):
            break
        found = pycal.read_result(tmp_path)
        pd.testing.assert_frame_equal(
            found.policies["north"], by_epsilon[found.epsilon].policies["north"]
        )
        seen.add(found.epsilon)
    assert seen == {0.1, 0.3}


def test_a_killed_write_leaves_a_whole_problem_or_can_be_repeated(tmp_path):
    for fatal in count():
        folder = tmp_path / str(fatal)
        if not killed_at(fatal, lambda folder=folder: pycal.write_problem(opposites(), folder)):
            break
        try:
            pycal.read_problem(folder)
        except pycal.InputError:
            pycal.write_problem(opposites(), folder)
        assert list(pycal.read_problem(folder).mdps) == ["north", "south"]
    assert fatal > 5
