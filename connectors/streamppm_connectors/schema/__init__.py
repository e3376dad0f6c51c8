"""Which column plays which role, and which rows are kept."""
