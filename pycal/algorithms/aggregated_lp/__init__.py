"""A bound at any size. `docs/model.md` derives it.

relaxation    the data of the pooled LP, and the bound that any of its duals prove
saddle        its rows as one matrix, with a start and the expected size of each part
primal_dual   iterations that find good duals
"""
