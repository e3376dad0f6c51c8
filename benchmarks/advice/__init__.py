"""How good the advice and the trainers are, beside other libraries. See docs/measurements.md."""
