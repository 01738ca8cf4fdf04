"""Rounds, gather, resume and status."""
