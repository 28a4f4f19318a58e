"""Replay stopping policies over recorded training curves."""
