"""Folders and Gymnasium in, results out."""
