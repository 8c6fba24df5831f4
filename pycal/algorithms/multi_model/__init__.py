"""Algorithms for known costs. With one policy for all environments this is a multi-model MDP.

planning     each environment's best policy within bounds, by dynamic programming
descent      coordinate descent on one policy for all environments
regions      a set of such policies, the ranges of their visits, and the actions that are dominated
relaxation   the tight McCormick bound of a region
tree         branch-and-bound over regions
"""
