"""Gathers the evidence on whether other settings would train the model on the same samples."""
