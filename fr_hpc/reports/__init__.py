"""Accuracy against labels, tables, and the HTML page."""
