import json
import types
import typing
import unittest
from pathlib import Path

from feedtune_agent import protocol

EXAMPLES = "".join(
    (Path(__file__).parents[2] / package / "testdata/messages.jsonl").read_text()
    for package in ("objectives/python/internal/agent", "internal/task/live")
)
MESSAGES = {
    *typing.get_args(protocol.Command),
    *typing.get_args(protocol.Event),
    protocol.TuneHook,
    protocol.RunHook,
    protocol.LiveHook,
    *typing.get_args(protocol.LiveCommand),
    *typing.get_args(protocol.LiveEvent),
}


def fits(value, kind):
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if typing.is_typeddict(kind):
        fields = typing.get_type_hints(kind)
        return value.keys() == fields.keys() and all(fits(value[n], fields[n]) for n in fields)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, part) for part in parts)
    if origin is typing.Literal:
        return value in parts
    if origin is dict:
        return type(value) is dict and all(fits(item, parts[1]) for item in value.values())
    if origin is list:
        return type(value) is list and all(fits(item, parts[0]) for item in value)
    if origin is tuple:
        return len(value) == len(parts) and all(map(fits, value, parts))
    return kind is typing.Any or type(value) is kind


class ProtocolTest(unittest.TestCase):
    def test_every_message_has_the_fields_of_its_example(self):
        seen = set()
        for example in map(json.loads, EXAMPLES.splitlines()):
            matches = [message for message in MESSAGES if fits(example, message)]
            self.assertEqual(len(matches), 1, example)
            self.assertEqual(example.get("version", protocol.VERSION), protocol.VERSION)
            seen.update(matches)
        self.assertEqual(seen, MESSAGES)
