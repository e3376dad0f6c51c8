"""Finds the rows that several files hold, from fingerprints taken while they are read."""
