"""The estimator `shared-cost`. `docs/experts.md` has the model.

parts      what a cost may be made of, as columns of a design
choices    from a cost to each environment's choices, and the derivative of that
linear     the linear model near a fit, and its least-squares solutions
fitting    the weights of the parts, and how large each kind of part is
blending   how far held-out decisions say to believe the fit
estimate   all of it, on arrays
labelled   the same on a problem's labels
"""
