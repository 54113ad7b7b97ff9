"""Reads a running fleet."""
