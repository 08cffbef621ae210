"""`feedtune run --live`: changes the workers of a loader while the real job reads it."""
