"""The prior predictive check: does the log look like those that the advised priors would give?"""
