"""The Python interface. Keyword arguments mirror the command line's options."""
