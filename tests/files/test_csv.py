import io

import numpy as np
import pandas as pd
import pytest

from pycal import InputError
from pycal.files import spreadsheets
from pycal.files.spreadsheets import Wanted, read_folder_table, read_table, write_csv


@pytest.mark.parametrize("columns", [["text", "float", "whole", "flag", "mixed"], ["float"]])
def test_a_table_is_written_as_pandas_writes_it(columns, monkeypatch):
    monkeypatch.setattr(spreadsheets, "_ROWS_AT_ONCE", 3)
    table = pd.DataFrame(
        {
            "text": ['say "a"', "a,b", "two\nlines", None],
            "float": [1 / 3, -1e-300, np.nan, np.inf],
            "whole": pd.array([1, None, -3, 2**60], "Int64"),
            "flag": [True, False, True, True],
            "mixed": [(0, "a"), 1.5, "ε", ""],
        }
    )[columns]
    write_csv(table, written := io.StringIO())
    assert written.getvalue() == table.to_csv(index=False, lineterminator="\n")


def test_numbers_read_back_to_the_last_digit(tmp_path):
    numbers = np.random.default_rng(0).random(1000) ** 9
    write_csv(pd.DataFrame({"state": range(1000), "probability": numbers}), tmp_path / "a.csv")
    table = read_folder_table(tmp_path / "a.csv", Wanted.named(["state", "probability"]))
    assert table.numbers("probability").tolist() == numbers.tolist()


def test_a_file_with_too_many_rows_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheets, "MAX_ROWS", 3)
    (file := tmp_path / "a.csv").write_text("state,action\n" + "0,1\n" * 3)
    assert len(read_table(file, Wanted.named(["state", "action"]))) == 3
    file.write_text("state,action\n" + "0,1,too,many,cells\n" * 4)
    with pytest.raises(InputError, match="past the limit of 3 rows"):
        read_table(file, Wanted.named(["state", "action"]))
