"""Statistics that take rows in any order and merge exactly. No I/O happens here."""
