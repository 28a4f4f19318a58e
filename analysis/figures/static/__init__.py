"""Figures for print. Matplotlib draws the same descriptions that Plotly draws in the page."""
