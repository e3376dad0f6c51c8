__version__ = "0.1.0"
SCHEMA = 1  # of every JSON document that is printed
