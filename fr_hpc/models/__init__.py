"""Weights, GPUs, and the one client for chat and decision endpoints."""
