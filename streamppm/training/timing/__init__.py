"""Adjusts a ranker to the present, from the times of its rows."""
