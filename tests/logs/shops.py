"""A small log of shops that restock their shelves, and ways to save and read it."""

import numpy as np
import pandas as pd

import pycal

DAYS = 8
FORMS = ("table", "csv", "xlsx", "parquet")


def shop_log(days=DAYS):
    """Four shops in two towns and two chains. The stock goes round three levels."""
    shop, day = np.divmod(np.arange(4 * days), days)
    stock = (shop + day) % 3
    columns = {"environment": shop // 2, "episode": shop, "chain": shop % 2, "step": day}
    columns |= {"state": stock, "action": (day // 2) % 2, "next_state": (stock + 1) % 3}
    return pd.DataFrame(columns)


def renamed(log, role, labels):
    """Give the first values of a role these labels, and the others their number plus 500."""
    columns = ["state", "next_state"] if role == "state" else [role]
    names = dict(enumerate([*labels, "502", "503"]))
    return log.assign(**{column: log[column].map(names) for column in columns})


def saved(log, form, folder):
    if form == "table":
        return log
    path = folder / f"log.{form}"
    writers = {"csv": log.to_csv, "xlsx": log.to_excel, "parquet": log.to_parquet}
    writers[form](path, index=False)
    return path


def read(source, **settings):
    return pycal.from_logs(source, 0.9, estimator="frequencies", **settings)


def logged(problem, column):
    """Return a column of the logs as the problem holds them, environment by environment."""
    tables = (steps.logs.table() for steps in problem.observations.steps.values())
    return [cell for table in tables for cell in table[column]]


def pattern(cells):
    """Number cells by first appearance, which shows which of them are the same."""
    return pd.factorize(np.array([str(cell) for cell in cells]))[0].tolist()
