"""Ids, numbers and times: from a field to a checked value."""
