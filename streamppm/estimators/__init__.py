"""From statistics to K̂, priors and advice: pure functions. docs/method.md has the maths."""
