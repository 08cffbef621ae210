"""Keeps a probe from changing anything outside it."""
