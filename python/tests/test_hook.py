import json
import os
import subprocess
import sys
import unittest

from feedtune_agent.script import hook

PATCHED_LATE = """
import json
from feedtune_agent import patching
from feedtune_agent.live import listener
from feedtune_agent.script import steps
before = set(patching._finder.patches)
listener.install({"answers": [], "exact": False, "loader": "", "cache": None})
steps.intercept(None, None, None)
print(json.dumps(sorted(set(patching._finder.patches) - before)))
"""


class HookTest(unittest.TestCase):
    def test_no_patched_library_is_imported_before_the_hook_has_prepared(self):
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        output = subprocess.check_output([sys.executable, "-c", PATCHED_LATE], env=environment)
        packages = {name.partition(".")[0] for name in json.loads(output)}
        self.assertIn("torchdata", packages)
        self.assertLessEqual(packages, set(hook.FRAMEWORKS))
