"""Writes ONNX's protocol buffers. The numbers of the fields are those of onnx.proto."""

import ctypes
import struct
from collections.abc import Iterable, Sequence

import torch

OPSET = 22
DTYPES = {torch.float32: 1, torch.int64: 7}

Message = list[bytes]  # in pieces, so that nesting it copies no weights


def _varint(number: int) -> bytes:
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, *values: float | str | Message) -> Message:
    pieces = []
    for value in values:
        if isinstance(value, int):
            pieces += [_varint(number << 3), _varint(value)]
        elif isinstance(value, float):
            pieces += [_varint(number << 3 | 5), struct.pack("<f", ctypes.c_float(value).value)]
        else:
            body = [value.encode()] if isinstance(value, str) else value
            pieces += [_varint(number << 3 | 2), _varint(sum(map(len, body))), *body]
    return pieces


def node(kind: str, name: str, inputs: Sequence[str], output: str, **attributes: float | str | list[int]) -> Message:
    message = _field(1, *inputs) + _field(2, output) + _field(3, name) + _field(4, kind)
    for key, value in attributes.items():
        number, code = {float: (2, 1), int: (3, 2), str: (4, 3), list: (8, 7)}[type(value)]
        values = value if isinstance(value, list) else [value]
        message += _field(5, _field(1, key) + _field(number, *values) + _field(20, code))
    return message


def tensor(name: str, t: torch.Tensor) -> Message:
    dense = t.clone(memory_format=torch.contiguous_format)  # taking a weight's own address counts as a write
    raw = bytes((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr()))
    return _field(1, *t.shape) + _field(2, DTYPES[t.dtype]) + _field(8, name) + _field(9, [raw])


def declaration(name: str, dtype: torch.dtype, sizes: Sequence[object]) -> Message:
    """Describe an input or an output. A size that is no int is left open."""
    dims = [_field(1, size) if isinstance(size, int) else _field(2, str(size)) for size in sizes]
    return _field(1, name) + _field(2, _field(1, _field(1, DTYPES[dtype]) + _field(2, _field(1, *dims))))


def model(nodes: Iterable[Message], tensors: list[Message], inputs: list[Message], outputs: list[Message]) -> bytes:
    graph = _field(1, *nodes) + _field(5, *tensors) + _field(11, *inputs) + _field(12, *outputs)
    return b"".join(_field(1, 10) + _field(7, graph) + _field(8, _field(2, OPSET)))
