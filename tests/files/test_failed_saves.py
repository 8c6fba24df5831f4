"""Saved files are ordinary files, and a save that fails says what became of the folder."""

import errno
import os
import stat
import sys
from pathlib import Path

import pytest

import pycal
from pycal.engine.export import export
from pycal.files.atomic import replacing
from tests.problems import opposites


def lock(monkeypatch, path):
    """Refuse to replace or delete a file, as Windows does while another program has it open."""

    def refusing(change):
        def call(*paths, **settings):
            if Path(paths[-1]) == path:
                raise PermissionError(errno.EACCES, "The file is in use")
            return change(*paths, **settings)

        return call

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))


@pytest.mark.parametrize("name", ["policies.csv", "cross_policy.csv", "summary.json"])
def test_a_locked_file_is_named_with_the_state_of_the_folder(tmp_path, monkeypatch, name):
    old, new, newest = (pycal.solve(opposites(each), "mccormick") for each in (0.1, 0.2, 0.3))
    old.save(tmp_path)
    with monkeypatch.context() as patch:
        lock(patch, tmp_path / name)
        with pytest.raises(pycal.InputError, match=f"{name}.*in use. The new version is saved"):
            new.save(tmp_path)
        assert pycal.read_result(tmp_path).epsilon == 0.2
        with pytest.raises(pycal.InputError, match=f"{name}.*This save was not made"):
            newest.save(tmp_path)
        assert pycal.read_result(tmp_path).epsilon == 0.2
    newest.save(tmp_path)
    assert pycal.read_result(tmp_path).epsilon == 0.3
    assert len(list(tmp_path.iterdir())) == 3


def test_a_failure_while_writing_leaves_the_folder_unchanged(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(pycal.InputError, match="unchanged"), replacing(tmp_path, ["a"]) as scratch:
        (scratch / "missing/a").write_text("new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a umask")
@pytest.mark.parametrize("umask", [0o002, 0o027])
def test_files_and_the_scratch_folder_have_ordinary_permissions(tmp_path, umask):
    before = os.umask(umask)
    try:
        with replacing(tmp_path, ["a"]) as scratch:  # on Windows its files inherit from it
            assert stat.S_IMODE(scratch.stat().st_mode) == 0o777 & ~umask
        pycal.solve(opposites(), "mccormick").save(tmp_path / "result")
        pycal.write_problem(opposites(), tmp_path / "problem")
        export(opposites(), tmp_path / "model.lp")
    finally:
        os.umask(before)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in tmp_path.rglob("*")}
    assert modes == {(True, 0o777 & ~umask), (False, 0o666 & ~umask)}
