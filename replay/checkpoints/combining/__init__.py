"""Several checkpoints as one model: averaging weights, counting votes, and scoring the result."""
