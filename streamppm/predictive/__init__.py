"""The prior predictive: priors, the moments they imply, and logs drawn from them.

Equation numbers are those of "Prior Specification for Exposure-based Bayesian Matrix
Factorization".
"""
