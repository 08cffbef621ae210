"""Loaded by every Python under `feedtune tune -- CMD` and `feedtune run -- CMD`."""

import importlib.machinery
import importlib.util
import os
import sys


def load_the_users_own() -> None:
    """Python loads one sitecustomize, and this one hides any other."""
    here = os.path.dirname(os.path.abspath(__file__))
    others = [entry for entry in sys.path if os.path.abspath(entry) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


HOOK = os.environ.get("_FEEDTUNE_HOOK", "")
# A program with placeholders may use a Python that is too old for the agent. The kernel guards it.
PROTECTED = "_FEEDTUNE_PROTECTION" in os.environ and sys.version_info >= (3, 9)

if HOOK or PROTECTED:
    try:
        from feedtune_agent.script import hook

        hook.install()
    except BaseException as error:  # Python would print it and run the script unprotected
        import contextlib

        with contextlib.suppress(OSError):  # a line left in sys.stderr would change the exit status
            os.write(2, os.fsencode(f"feedtune: cannot hook {sys.executable}: {error!r}\n"))
        if PROTECTED or '"mode":"tune"' in HOOK:
            os._exit(1)
load_the_users_own()
