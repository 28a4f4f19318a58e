"""Data readers, the three models, one training loop and the two-phase sweep."""
