"""From a pick to weights: resolving, combining, scoring, checking out, predicting and pruning."""
