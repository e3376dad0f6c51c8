"""The matrix, the trainers and the model. A plain scan never imports this package."""
