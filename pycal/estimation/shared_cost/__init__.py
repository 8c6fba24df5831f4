"""The default estimator, `shared-cost`. `docs/experts.md` describes its model.

`estimate` fits several models and blends them, and `shrinkage` weighs them on held-out decisions.
One model is maximum-causal-entropy inverse reinforcement learning, which is a dynamic logit:

    planning       that model as a whole, and what it found in words
    design         the basis groups that its costs and its logit bias are made of
    soft_bellman   the policies that follow from a cost, and their derivatives
    gauss_newton   the linear model that holds near a fit
    fitting        the weights, and their prior scales by empirical Bayes
"""
