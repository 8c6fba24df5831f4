"""Formats on disk: logs, problem folders and result folders. Also Gymnasium's tables."""

from pycal.files.source import read_source

__all__ = ["read_source"]
