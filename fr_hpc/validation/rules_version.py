"""Runs pin this, so that no result is made by two sets of rules."""

# Raise it when the same text and documents come to give other claims, evidence or verdicts.
RULES_VERSION = "2"
