"""Protobuf's parser refuses a whole message for one string that is not UTF-8.

JavaScript's exporter writes such a string when a label was cut inside an emoji, and Go's passes
on whatever bytes it was given.
"""

from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError, Message

from otelvoice.analysis._sources.files.protobuf_bytes import with_bytes


def parsed_leniently(kind: type[Message], data: bytes) -> Any:
    try:
        return kind.FromString(data)
    except DecodeError:
        return kind.FromString(with_valid_text(kind, data))


def with_valid_text(kind: type[Message], data: bytes) -> bytes:
    """The message with U+FFFD for each such byte. Raises `DecodeError` if it has other faults."""
    descriptor: Any = kind.DESCRIPTOR
    message = with_bytes(descriptor, _is_string).FromString(data)
    _replace_invalid_text(message, descriptor)
    valid: bytes = message.SerializeToString()
    return valid


def _is_string(field: Any) -> bool:
    return bool(field.type == field.TYPE_STRING)


def _replace_invalid_text(message: Message, descriptor: Descriptor) -> None:
    for field, value in message.ListFields():
        original = descriptor.fields_by_name[field.name]
        if original.message_type:
            for part in [value] if isinstance(value, Message) else value:
                _replace_invalid_text(part, original.message_type)
        elif original.type == FieldDescriptor.TYPE_STRING and isinstance(value, bytes):
            setattr(message, field.name, value.decode(errors="replace").encode())
