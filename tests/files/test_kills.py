"""A save that is killed at any point leaves the old whole or the new whole."""

import os
import signal
from itertools import count

import pandas as pd
import pytest

import pycal
from tests.problems import opposites

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")


def killed_at(fatal, save):
    """Run `save` in a process that dies just before that change to the disk. Did it die?"""
    if not (child := os.fork()):
        calls = count()

        def mortal(change):
            def call(*arguments, **settings):
                if next(calls) == fatal:
                    os.kill(os.getpid(), signal.SIGKILL)
                return change(*arguments, **settings)

            return call

        for name in ("rename", "replace", "unlink", "rmdir", "mkdir"):
            setattr(os, name, mortal(getattr(os, name)))
        try:
            save()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def test_a_result(tmp_path):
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


def test_a_problem(tmp_path):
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
