"""Counts the directions that, learned on some of the panel's cells, still predict the others.

After Chen, Roch, Rohe and Yu, "Estimating Graph Dimension with Cross-validated Eigenvalues".
"""
