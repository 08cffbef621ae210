"""Hugging Face's fast tokenizers. Each text is cached without padding, which its batch decides."""

from __future__ import annotations

import hashlib
import json
import pickle
import time
from typing import Any, Callable

from .. import failsafe
from ..patching import after_import, wrap
from . import keys, memo
from .entries import Entry
from .keys import Uncacheable
from .memo import Scope, Stopwatch, attempt

KIND = "tokenized texts"
PARTS = ("normalizer", "pre_tokenizer", "post_processor")
# Copying a tokenizer takes a tenth of a second, and a job may switch between a few settings.
MOST_TWINS = 8


class Twin:
    """A copy of a tokenizer that does not pad."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = type(tokenizer).from_str(tokenizer.to_str())
        self.tokenizer.encode_special_tokens = tokenizer.encode_special_tokens
        self.tokenizer.no_padding()
        self.digest = hashlib.sha256(self.tokenizer.to_str().encode()).hexdigest()


_twins: dict[bytes, tuple[Any, Twin]] = {}


def _twin_of(tokenizer: Any) -> Twin:
    model = tokenizer.model
    if getattr(model, "dropout", None) or getattr(model, "alpha", None):  # these draw
        raise Uncacheable
    try:
        settings = [getattr(model, name) for name in dir(model) if not name.startswith("_")]
        facts = [getattr(tokenizer, name) for name in PARTS]
        facts += id(tokenizer), tokenizer.truncation, tokenizer.encode_special_tokens
        facts += repr(tokenizer.get_added_tokens_decoder()), tokenizer.get_vocab_size(False)
        facts += type(model).__name__, *(value for value in settings if not callable(value))
        if (state := pickle.dumps(facts)) not in _twins and len(_twins) < MOST_TWINS:
            _twins[state] = tokenizer, Twin(tokenizer)  # holding it keeps its id from being reused
        return _twins[state][1]
    except Exception as error:  # a part that is written in Python cannot be serialized
        if failsafe.is_the_jobs(error):
            raise
        raise Uncacheable from None


def _pad(encodings: list[Any], padding: dict[str, Any]) -> None:
    length, multiple = padding["length"], padding["pad_to_multiple_of"] or 1
    length = max(map(len, encodings)) if length is None else length
    options = {name: padding[name] for name in ("direction", "pad_id", "pad_type_id", "pad_token")}
    for encoding in encodings:
        encoding.pad(-(-length // multiple) * multiple, **options)


def _state_of(encoding: Any) -> Any:
    """Its pickle has the entries of a hash map in any order."""
    return json.loads(encoding.__getstate__())


class _Batch:
    def __init__(self, scope: Scope, tokenizer: Any, texts: list[Any], options: Any) -> None:
        self._scope, watch, self.twin = scope, Stopwatch(), _twin_of(tokenizer)
        common = keys.key_of(KIND, self.twin.digest, tokenizer.encode_special_tokens, options).hex()
        self._keys = [keys.key_of(common, text) for text in texts]
        self._entries = list(map(scope.find, self._keys))
        self.encodings: list[Any] = [
            pickle.loads(entry.packed) if entry and not scope.takes_audit(entry) else None
            for entry in self._entries
        ]
        self.missing = [place for place, found in enumerate(self.encodings) if found is None]
        hits = zip(self._entries, self.encodings)
        if spared := sum(entry.seconds for entry, found in hits if entry and found is not None):
            scope.note_hit(KIND, spared - watch.seconds())

    def keep(self, seconds: float) -> None:
        """Reading one back takes about twice as long as writing it out."""
        for place in self.missing:
            entry, began = self._entries[place], time.thread_time()
            if entry is None and not self._scope.store.has_room():
                continue
            packed = pickle.dumps(self.encodings[place])
            if entry is None:
                fresh = Entry(seconds / len(self.missing), {}, packed)
                if not self._scope.keep(self._keys[place], fresh, time.thread_time() - began):
                    return
            elif _state_of(pickle.loads(entry.packed)) != _state_of(self.encodings[place]):
                self._scope.mismatch(KIND)


def _encoding(encode: Callable[..., Any], tokenizer: Any, *args: Any, **kwargs: Any) -> Any:
    scope = memo.current()
    is_plain = scope is not None and args and type(args[0]) is list and args[0]
    batch = attempt(_Batch, scope, tokenizer, args[0], (args[1:], kwargs)) if is_plain else None
    if batch is None:
        return encode(tokenizer, *args, **kwargs)
    if batch.missing:
        began, texts = time.process_time(), [args[0][place] for place in batch.missing]
        fresh = encode(batch.twin.tokenizer, texts, *args[1:], **kwargs)
        for place, encoding in zip(batch.missing, fresh):
            batch.encodings[place] = encoding
        attempt(batch.keep, time.process_time() - began)
    if tokenizer.padding:
        _pad(batch.encodings, tokenizer.padding)
    return batch.encodings


def install() -> None:
    after_import("tokenizers", lambda module: wrap(module.Tokenizer, "encode_batch", _encoding))
