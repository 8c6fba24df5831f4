"""Settling a log's states before it is read: automatic bins, and the actions that are possible."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from pycal._utils.frozen import FrozenDict
from pycal.logs import availability
from pycal.logs.binning import automatic_bins
from pycal.logs.episodes import read_actions
from pycal.logs.state_encoding import Layout
from pycal.logs.table import MISSING, Table


def choose_states(
    table: Table,
    layout: Layout,
    settled: Collection[str],
    rule: availability.AvailabilityRule | None,
    as_written: bool,
) -> Layout:
    """Add to a layout the bins that its columns need, the possible actions, and notes on both.

    Args:
        table: The log.
        layout: Its columns, with the bins and ends that the user gave.
        settled: The columns that get no automatic bins.
        rule: The user's rule for the possible actions, if there is one.
        as_written: Whether labels are taken literally.
    """
    if rule is None and set(layout.columns["state"]) <= set(settled):
        return layout
    columns, _ = layout.cells(table, "state", as_written)
    action = read_actions(table, layout, as_written)
    decided = np.all([cells.codes != MISSING for cells in (action, *columns.values())], axis=0)
    if not decided.any():
        return layout
    table, action = table.take(decided), action.take(decided)
    columns = {name: cells.take(decided) for name, cells in columns.items()}
    bins = automatic_bins(columns, action.codes, settled)
    if rule is not None:
        columns, _ = replace(layout, bins=FrozenDict()).cells(table, "state", as_written)
        allowed = availability.allowed_actions(rule, table, columns, action)
        bins = availability.cut_at_thresholds(bins, columns, allowed) if bins else bins

    notes = [
        f"{name} was cut into {len(each.edges) + 1} bins, as its values would be logged too "
        f"thinly. The edges are {', '.join(f'{edge:.14g}' for edge in each.edges)}."
        for name, each in bins.items()
    ]
    layout = replace(layout, bins=FrozenDict({**layout.bins, **bins}))
    if rule is not None:
        state, _ = layout.read(table, "state", as_written)
        state = state.relabelled([*map(layout.label, state.labels)])
        possible, mixed = availability.by_state(state, action, allowed)
        layout = replace(layout, available=FrozenDict(possible))
        if mixed:
            notes.append(
                f"The rows of a state differ in which actions are available, as in {mixed[0]!r}. "
                "An action counts as available in a state if any of its rows allows it."
            )
    return replace(layout, notes=tuple(notes))
