"""Protobuf's parser refuses a whole message for one string that is not UTF-8.

JavaScript's exporter writes such a string when a label was cut inside an emoji, and Go's passes
on whatever bytes it was given.
"""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor, FileDescriptor
from google.protobuf.message import DecodeError, Message


def parsed_leniently(kind: type[Message], data: bytes) -> Any:
    try:
        return kind.FromString(data)
    except DecodeError:
        return kind.FromString(with_valid_text(kind, data))


def with_valid_text(kind: type[Message], data: bytes) -> bytes:
    """The message with U+FFFD for each such byte. Raises `DecodeError` if it has other faults."""
    descriptor: Any = kind.DESCRIPTOR
    message = _with_bytes_for_strings(descriptor).FromString(data)
    _replace_invalid_text(message, descriptor)
    return message.SerializeToString()


@cache
def _with_bytes_for_strings(descriptor: Descriptor) -> type[Message]:
    pool: Any = descriptor_pool.DescriptorPool()

    def add(file: FileDescriptor) -> None:
        for dependency in file.dependencies:
            add(dependency)
        proto = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
        for field in (field for message in proto.message_type for field in message.field):
            if field.type == field.TYPE_STRING:
                field.type = field.TYPE_BYTES
        pool.Add(proto)

    add(descriptor.file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(descriptor.full_name))


def _replace_invalid_text(message: Message, descriptor: Descriptor) -> None:
    for field, value in message.ListFields():
        original = descriptor.fields_by_name[field.name]
        if original.message_type:
            for part in [value] if isinstance(value, Message) else value:
                _replace_invalid_text(part, original.message_type)
        elif original.type == FieldDescriptor.TYPE_STRING and isinstance(value, bytes):
            setattr(message, field.name, value.decode(errors="replace").encode())
