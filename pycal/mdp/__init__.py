"""Markov decision processes (MDPs) as arrays, one at a time or stacked over the environments."""
