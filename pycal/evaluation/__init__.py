"""Scores, projections and descent: functions on arrays, with no model and no solver."""
