"""Counts the directions that, learned on some of a sample's cells, still predict the others.

After Chen, Roch, Rohe and Yu, "Estimating Graph Dimension with Cross-validated Eigenvalues".
"""
