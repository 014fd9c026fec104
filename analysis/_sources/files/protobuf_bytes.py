"""Kinds of protobuf message in which some fields are left as the bytes that they came as."""

from collections.abc import Callable
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor, FileDescriptor


@cache
def with_bytes(descriptor: Descriptor, is_left: Callable[[Any], bool]) -> Any:
    """`is_left` is given the `FieldDescriptorProto` of each field."""
    pool: Any = descriptor_pool.DescriptorPool()

    def add(file: FileDescriptor) -> None:
        for dependency in file.dependencies:
            add(dependency)
        proto = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
        messages = [each for outer in proto.message_type for each in (outer, *outer.nested_type)]
        for field in filter(is_left, [field for each in messages for field in each.field]):
            field.type = field.TYPE_BYTES
            field.ClearField("type_name")
        pool.Add(proto)

    add(descriptor.file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(descriptor.full_name))
