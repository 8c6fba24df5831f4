"""The reading of logs, from the cells of a table to checked episodes in order of time."""
