"""From the cells of a log to episodes: tables, dates, states and demonstrations."""
