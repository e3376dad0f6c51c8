"""Compiled loops and array views, which the connectors and the product both build on."""
