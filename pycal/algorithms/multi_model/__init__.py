"""Algorithms for known costs. With one policy for all environments this is a multi-model MDP.

planning   each environment's best policy within bounds, by dynamic programming
descent    coordinate descent on one policy for all environments
"""
