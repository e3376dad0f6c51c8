"""Finds the rows that several files hold, from fingerprints taken while they are read.

Rows shared in the middle of files are found from a few witnesses, so a small share can pass unseen.
To find them all, a state would have to keep every row.
"""
