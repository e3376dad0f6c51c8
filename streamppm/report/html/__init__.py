"""The report as one page, with plots."""
