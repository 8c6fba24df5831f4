"""Transitions and experts, estimated from episodes."""
