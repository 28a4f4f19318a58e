"""The steps of making a plan."""
