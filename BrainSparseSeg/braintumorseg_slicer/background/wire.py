"""Messages between Slicer and its worker. They cross private pipes only, so no image ever reaches a disk."""

import io
import pickle
import struct
from typing import IO, Any

import numpy as np

GREETING = b"braintumorseg worker "
_NUMBER = struct.Struct("<Q")


class Packet(list[Any]):
    """A pickle, followed by the voxel buffers that it refers to without copying them."""

    owners: object = None
    """Keeps the images alive; in SimpleITK 2.5 their buffers do not."""


def pack(message: object) -> Packet:
    stream, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    pickler = pickle.Pickler(stream, protocol=5, buffer_callback=buffers.append)
    pickler.dump(message)
    packet = Packet([stream.getvalue(), *(buffer.raw() for buffer in buffers)])
    packet.owners = pickler  # Its memo holds every object that it has met.
    return packet


def unpack(packet: list[Any]) -> Any:
    return pickle.loads(packet[0], buffers=packet[1:])


def send(pipe: IO[bytes], packet: list[Any]) -> None:
    pipe.write(b"".join(map(_NUMBER.pack, [len(packet), *map(len, packet)])))
    for part in packet:
        pipe.write(part)
    pipe.flush()


def receive_sizes(pipe: IO[bytes]) -> list[int]:
    """Wait for the start of a packet. Raises EOFError when the other side has gone."""
    (count,) = _NUMBER.unpack(_read(pipe, _NUMBER.size))
    return [size for (size,) in _NUMBER.iter_unpack(_read(pipe, count * _NUMBER.size))]


def receive_parts(pipe: IO[bytes], sizes: list[int]) -> Packet:
    return Packet(_read(pipe, size) for size in sizes)


def _read(pipe: Any, size: int) -> memoryview:
    data = np.empty(size, np.uint8).data  # Unlike a bytearray, this is not cleared first.
    if pipe.readinto(data) != size:
        raise EOFError
    return data
