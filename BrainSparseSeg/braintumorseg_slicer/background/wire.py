"""Messages between Slicer and its worker. They cross private pipes only, so no image ever reaches a disk."""

import pickle
import struct
from typing import IO, Any

import numpy as np

GREETING = b"braintumorseg worker "
_NUMBER = struct.Struct("<Q")

Packet = list[Any]
"""A pickle, followed by the voxel buffers that it refers to without copying them."""


def pack(message: object) -> Packet:
    buffers: list[pickle.PickleBuffer] = []
    return [pickle.dumps(message, protocol=5, buffer_callback=buffers.append), *(buffer.raw() for buffer in buffers)]


def unpack(packet: Packet) -> Any:
    return pickle.loads(packet[0], buffers=packet[1:])


def send(pipe: IO[bytes], packet: Packet) -> None:
    pipe.write(b"".join(map(_NUMBER.pack, [len(packet), *map(len, packet)])))
    for part in packet:
        pipe.write(part)
    pipe.flush()


def receive_sizes(pipe: IO[bytes]) -> list[int]:
    """Wait for the start of a packet. Raises EOFError when the other side has gone."""
    (count,) = _NUMBER.unpack(_read(pipe, _NUMBER.size))
    return [size for (size,) in _NUMBER.iter_unpack(_read(pipe, count * _NUMBER.size))]


def receive_parts(pipe: IO[bytes], sizes: list[int]) -> Packet:
    return [_read(pipe, size) for size in sizes]


def _read(pipe: Any, size: int) -> memoryview:
    data = np.empty(size, np.uint8).data  # Unlike a bytearray, this is not cleared first.
    if pipe.readinto(data) != size:
        raise EOFError
    return data
