"""Plots, the page and terminal tables. Nothing is computed here."""
