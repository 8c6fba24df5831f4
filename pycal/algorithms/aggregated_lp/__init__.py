"""The aggregated relaxation, which gives a bound at any size. `docs/model.md` derives it.

relaxation   the data of the LP, and the bound that any multipliers prove
matrices     its constraints as one matrix, with a start and the expected size of each variable
"""
