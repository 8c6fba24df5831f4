"""Folders and Gymnasium in, results out."""

from pycal.files.source import read_source

__all__ = ["read_source"]
