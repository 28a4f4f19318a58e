"""Picks, comparisons and rankings as users get them, and what is said about them."""
