"""Guesses, as a loader's first pass begins, whether the job will make another."""

from __future__ import annotations

import ast
import dis
import inspect
import linecache
import operator
from types import FrameType
from typing import Any

from ..source import is_library, module_of, stack

# These only hand batches on, so their loops say nothing about epochs.
PASSING_ON = ("feedtune", "torch.", "tqdm.", "rich.", "threading")
# These start a job, and so come before its loops.
STARTERS = ("multiprocessing.", "hydra.", "submitit.", "runpy")
SUMS = {ast.Add: operator.add, ast.Sub: operator.sub}


def may_repeat() -> bool:
    """Whether the call comes from within a loop of the user's, or from a library's trainer."""
    for frame in (frame for frame in stack() if not module_of(frame).startswith(PASSING_ON)):
        if module_of(frame).startswith(STARTERS):
            break
        if is_library(frame.f_code.co_filename) or (_is_in_loop(frame) and not _is_ending(frame)):
            return True
        if frame.f_code.co_name == "<module>":  # beyond it is only what has started the script
            break
    return False


def _is_in_loop(frame: FrameType) -> bool:
    """A loop that is only asking for its next item does not count."""
    steps = list(dis.get_instructions(frame.f_code))
    here = max(step.offset for step in steps if step.offset <= frame.f_lasti)
    jumps = (step for step in steps if step.opcode in (*dis.hasjrel, *dis.hasjabs))
    return any(jump.argval < here <= jump.offset for jump in jumps)


def _is_ending(frame: FrameType) -> bool:
    """Whether each loop around the line is a `for` over a range, and at that range's last item."""
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    except (SyntaxError, ValueError):
        return False
    loops: list[Any] = [node for node in ast.walk(tree) if isinstance(node, (ast.For, ast.While))]
    around = [loop for loop in loops if loop.body[0].lineno <= frame.f_lineno <= loop.end_lineno]
    names = {**frame.f_globals, **frame.f_locals}
    return bool(around) and all(_is_at_last(loop, names) for loop in around)


def _is_at_last(loop: ast.AST, names: dict[str, Any]) -> bool:
    if not isinstance(loop, ast.For) or not isinstance(call := loop.iter, ast.Call):
        return False
    if getattr(call.func, "id", "") not in ("range", "trange") or len(call.args) not in (1, 2):
        return False
    item, end = _value_of(loop.target, names), _value_of(call.args[-1], names)
    return type(item) is int and type(end) is int and item + 1 == end


def _value_of(node: ast.AST, names: dict[str, Any]) -> Any:
    """It runs none of the job's code, and returns None where that would be needed."""
    if isinstance(node, ast.Name):
        return names.get(node.id)
    if isinstance(node, ast.Attribute):
        return inspect.getattr_static(_value_of(node.value, names), node.attr, None)
    if isinstance(node, ast.BinOp) and type(node.op) in SUMS:
        terms = _value_of(node.left, names), _value_of(node.right, names)
        return SUMS[type(node.op)](*terms) if set(map(type, terms)) == {int} else None
    return node.value if isinstance(node, ast.Constant) else None
