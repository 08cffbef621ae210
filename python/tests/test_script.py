import sys
import unittest
from unittest import mock

from feedtune_agent.measure import gpu
from feedtune_agent.script.cut_passes import CutPasses
from feedtune_agent.script.steps import CapturedSteps


class CutPassesTest(unittest.TestCase):
    def limit_after(self, *passes):
        """A negative length is a pass that ran to its end."""
        watch = CutPasses()
        for length in passes:
            watch.begin()
            for number in range(1, abs(length) + 1):
                watch.delivered(is_last=number == -length)
        return watch.limit()

    def test_passes_that_are_left_again_and_again_set_the_limit(self):
        self.assertEqual([self.limit_after(1, 1, 0), self.limit_after(10, 10, 4)], [1, 10])

    def test_a_look_at_the_data_sets_none(self):
        for passes in [(1, 1), (1, -50, 1, 1), (1, 1, 2), (-50, -50, 3)]:
            self.assertEqual(self.limit_after(*passes), 0, passes)


class DeviceTest(unittest.TestCase):
    def test_only_a_graph_that_holds_an_optimizer_step_is_a_step(self):
        class Graph:
            def capture_begin(self): ...
            def capture_end(self): ...
            def replay(self): ...

        stepped = mock.Mock()
        steps, whole, forward = CapturedSteps(stepped), Graph(), Graph()
        steps.patch(Graph)
        for graph in (whole, forward):
            graph.capture_begin()
            if graph is whole:
                steps.optimizer_stepped()
            graph.capture_end()
        for graph in (whole, forward, forward, whole):
            graph.replay()
        self.assertEqual(stepped.call_count, 2)

    def test_pinned_memory_is_released_only_where_cuda_is_in_use(self):
        for is_in_use in (False, True):
            torch, cuda = mock.Mock(), mock.Mock(**{"is_initialized.return_value": is_in_use})
            with mock.patch.dict(sys.modules, {"torch": torch, "torch.cuda": cuda}):
                gpu.release_pinned_memory()
            self.assertEqual(torch._C._host_emptyCache.called, is_in_use)
