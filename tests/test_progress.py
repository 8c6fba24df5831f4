import io
import sys
import threading

import pytest

import pycal
from pycal._utils import progress
from pycal._utils.progress import Display, Pace, counting, showing_progress, stage
from pycal.cli import main


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_file_gets_few_plain_lines_and_none_from_quick_work():
    display = Display(file := io.StringIO())
    with display.stage("reading \x1b[2Ja\rb"), display.stage(lambda: f"round {tick}"):
        for tick in range(4 * 3600):
            display.refresh(tick / 4)
    lines = file.getvalue().split("\n")[:-1]
    assert lines[0] == "pycal: 00:05 reading  [2Ja b: round 20"
    assert all(line.isprintable() for line in lines)
    assert 120 < len(lines) < 160


def test_a_stage_that_does_not_change_is_repeated_twice_a_minute():
    display = Display(file := io.StringIO())
    with display.stage("solving"):
        for second in range(70):
            display.refresh(second)
    display.refresh(200)
    assert file.getvalue() == "pycal: 00:05 solving\npycal: 00:35 solving\npycal: 01:05 solving\n"


def test_a_terminal_gets_one_line_which_is_cleared_before_any_output():
    display = Display(terminal := Terminal())
    with display.stage("solving"):
        display.refresh(0.5)
        assert terminal.getvalue() == ""
        display.refresh(2)
    *_, shown, blanks, rest = terminal.getvalue().split("\r")
    assert (shown, blanks, rest) == ("00:02 solving", " " * len(shown), "")


def test_stages_nest_and_count_and_an_abandoned_loop_closes_its_stage(capsys, monkeypatch):
    monkeypatch.setattr(progress, "PACE", Pace(refresh=3600, file_delay=0, longest=0))
    with showing_progress(in_files=True), stage("validating"):
        for fold in counting("fold", "abc"):
            progress._display.refresh(0)
            if fold == "b":
                break
        progress._display.refresh(0)
    said = [line.removeprefix("pycal: 00:00 ") for line in capsys.readouterr().err.splitlines()]
    assert said == ["validating: fold 1 of 3", "validating: fold 2 of 3", "validating"]


@pytest.mark.parametrize(("stream", "show"), [(io.StringIO, True), (Terminal, False)])
def test_a_library_call_shows_progress_only_on_request_and_on_a_terminal(stream, show, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    with stage("solving", show):
        assert progress._display is None


def test_a_long_command_names_its_stage_in_a_file(tmp_path, capsys, monkeypatch):
    """The source is not read until the display has written a line."""
    written = threading.Event()

    class File(io.StringIO):
        def flush(self):
            written.set()

    def read_slowly(*_):
        assert written.wait(60)
        return pycal.instances.replacement(levels=3)

    monkeypatch.setattr(progress, "PACE", Pace(refresh=0.01, file_delay=0))
    monkeypatch.setattr("pycal.files.source.read_problem", read_slowly)
    monkeypatch.setattr(sys, "stderr", file := File())
    assert main(["solve", str(tmp_path), "--epsilon", "1", "--method", "first-order"]) == 0
    assert file.getvalue().splitlines()[0].endswith(f" reading {tmp_path.name}")
    assert capsys.readouterr().out.startswith("status")
