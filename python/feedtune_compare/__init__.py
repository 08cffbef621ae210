"""What the adapters of `feedtune compare` share."""
