"""Train factorizations with the advice, and test it on held-out cells.

A plain scan never imports this package.
"""
