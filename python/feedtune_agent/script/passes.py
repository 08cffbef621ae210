"""Serves the study of a loader beside the training, such as a validation loader."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any, NoReturn

from .. import loaders
from ..errors import UsageError
from ..loaders.hooks import Iterate
from .account import Accountant
from .observe import Observer
from .registry import LoaderSite


class PassObserver(Observer):
    """Stops the script once it has a validation loader, and serves trials of its passes."""

    def built(self, loader: Any) -> None:
        super().built(loader)
        site, side = self.registry.of(loader), self.config["side"]
        if site is not None and side is not None and site.key == side["training_key"]:
            with contextlib.suppress(UsageError):  # that only gets the script here sooner
                loaders.adapter_for(loader).change(loader, side["training_config"])

    def iterated(self, iterate: Iterate, loader: Any) -> Any:
        site = None if self._is_elsewhere() else self.registry.of(loader)
        if site is None:
            return iterate(loader)
        if self.finder.is_wanted(site):
            self._serve(site, loader, iterate)
        for wanted in filter(self.finder.is_wanted, self.registry.sites):
            for built in list(wanted.loaders)[:1]:
                self._serve(wanted, built, iter)
        return iterate(loader)

    def _is_elsewhere(self) -> bool:
        return self.runner is not None or super()._is_elsewhere()

    def stepped(self) -> None:
        """The loader may be built many steps from now."""

    def _serve(self, site: LoaderSite, loader: Any, iterate: Iterate) -> NoReturn:
        assert self.config["side"] is not None
        most = self.config["side"]["batches"]

        def one_pass(clone: Any) -> Any:
            return itertools.islice(iterate(clone), most) if most else iterate(clone)

        self.accountant = Accountant(None)
        self._meet(site, loader)
        runner = self.runner_for(site, loader, one_pass)
        if self.config["side"]["is_unchanged"] and runner.evidence.loop is not None:
            runner.evidence.loop.note_epoch_seen()
        while True:
            try:
                runner.fetch(loader, ends_with_data=False)
            except Exception as error:
                runner.fail(error, "the loader")
