"""The part of feedtune that runs inside the user's Python. Standard library only."""
