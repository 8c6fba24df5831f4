"""Local search for a small decision tree that, as the policy of every environment, scores well."""

from pycal.algorithms.rule_search.scoring import Scorer
from pycal.algorithms.rule_search.search import best_trees
from pycal.algorithms.rule_search.trees import Tree, actions_of, as_clauses, count_leaves

__all__ = ["Scorer", "Tree", "actions_of", "as_clauses", "best_trees", "count_leaves"]
