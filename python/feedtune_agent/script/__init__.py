"""Tunes an unedited training script, and applies the answer to the real job."""
