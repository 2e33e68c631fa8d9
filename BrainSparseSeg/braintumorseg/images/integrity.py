"""ITK does not verify the checksum of compressed NRRD and MetaImage files, and so reads damaged ones as noise."""

import re
import zlib
from pathlib import Path

_MOST_HEADER_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 16
_COMPRESSED_HEADERS = (
    re.compile(rb"NRRD(?:[^\r\n]+\r?\n)+?encoding: *gz(?:ip)?\r?\n(?:[^\r\n]+\r?\n)*\r?\n"),
    re.compile(rb"(?:[^\n]*\n){0,99}?CompressedData *= *True\s.*?ElementDataFile *= *LOCAL\r?\n", re.DOTALL),
)


def is_intact(path: Path) -> bool:
    """False if the file holds compressed voxels that end early or fail their checksum."""
    with path.open("rb") as file:
        start = file.read(_MOST_HEADER_BYTES)
        header = next(filter(None, (pattern.match(start) for pattern in _COMPRESSED_HEADERS)), None)
        if header is None or b"\ndata file:" in header[0]:
            return True
        file.seek(header.end())
        stream = zlib.decompressobj(wbits=47)
        try:
            while not stream.eof and (packed := stream.unconsumed_tail or file.read(_CHUNK_BYTES)):
                stream.decompress(packed, 16 * _CHUNK_BYTES)
        except zlib.error:
            return False
    return stream.eof
