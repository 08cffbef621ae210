"""What the agent measures besides time."""
