"""Declares the few protobuf fields that a protocol uses, so that no framework is needed."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"bytes": _Field.TYPE_BYTES, "string": _Field.TYPE_STRING, "uint32": _Field.TYPE_UINT32}


def message_class(messages: Mapping[str, Mapping[str, tuple[int, str]]]) -> Any:
    """The class of the last of `messages`, in which each field has its number and its type."""
    file = descriptor_pb2.FileDescriptorProto(name="wire.proto", syntax="proto3")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            declared = message.field.add(name=field, number=number, label=_Field.LABEL_OPTIONAL)
            if kind in _SCALARS:
                declared.type = _SCALARS[kind]
            else:
                declared.type, declared.type_name = _Field.TYPE_MESSAGE, f".{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(list(messages)[-1]))
