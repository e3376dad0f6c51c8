"""Which inputs a state has read, so that each row counts once."""
