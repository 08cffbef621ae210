"""Applies settings to a real job: workers load ahead, and each batch is validated on delivery."""
