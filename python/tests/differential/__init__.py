"""Runs generated jobs plain and under feedtune, and compares what each leaves behind.

python -m tests.differential FIRST_SEED COUNT
"""
