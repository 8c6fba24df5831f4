"""Helpers that belong to no subject: frozen values, labels, registries, deadlines and progress."""
