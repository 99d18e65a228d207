"""Read a new image once: its digests, and whether it is as long as its own headers say."""

import hashlib
import struct
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from vacuum.templates.fetch import refuse_error_page

SIGNATURE_BYTES = 32768
_QCOW2_OFFSET = 0x00FF_FFFF_FFFF_FE00

type _Unpack = Callable[[str, int], tuple[int, ...]]


class Contents(Struct, frozen=True):
    size: int
    sha256: str
    signed_sha256: str
    """Of all but the last block, where a CernVM image has its signature."""
    kind: str


class BadImageError(ValueError):
    """The message reads on from "the image X"."""


def examine(path: Path) -> Contents:
    size = path.stat().st_size
    with path.open("rb") as image:

        def unpack(layout: str, offset: int) -> tuple[int, ...]:
            image.seek(min(offset, size))
            return struct.unpack(layout, image.read(struct.calcsize(layout)))

        head = image.read(2**16)
        try:
            refuse_error_page(head)
        except ValueError:
            raise BadImageError("is a web page" if head.strip() else "is empty") from None
        try:
            kind, expected = _kind_and_length(head, unpack)
        except struct.error:
            raise BadImageError(f"is truncated: its tables lie beyond its {size:,} bytes") from None
        if size < expected:
            raise BadImageError(f"is truncated: it has {size:,} of {expected:,} bytes")

        image.seek(0)
        digest, signed = hashlib.sha256(), max(0, size - SIGNATURE_BYTES)
        while chunk := image.read(min(2**20, signed - image.tell())):
            digest.update(chunk)
        signed_sha256 = digest.hexdigest()
        digest.update(image.read())
    return Contents(size, digest.hexdigest(), signed_sha256, kind)


def _kind_and_length(head: bytes, unpack: _Unpack) -> tuple[str, int]:
    if head.startswith(b"QFI\xfb"):
        return "qcow2", _qcow2_length(unpack)
    if head.startswith(b"hsqs"):
        return "squashfs", unpack("<Q", 40)[0]
    if head.startswith(b"SIF_MAGIC", 32):
        return "sif", sum(unpack("<qq", 112))
    if head.startswith(b"\x01CD001", 32768):
        return "iso", unpack("<I", 32768 + 80)[0] * unpack("<H", 32768 + 128)[0]
    if head.startswith(b"EFI PART", 512):
        return "disk", (unpack("<Q", 512 + 32)[0] + 1) * 512
    if head.startswith(b"\x55\xaa", 510):
        partitions = [unpack("<B3xB3xII", 446 + 16 * number) for number in range(4)]
        if all(flag in (0, 0x80) for flag, *_ in partitions):
            return "disk", max(start + count if used else 0 for _, used, start, count in partitions) * 512
    if head.startswith(b"\x53\xef", 1080) and (block_bits := unpack("<I", 1048)[0]) <= 6:
        return "ext", unpack("<I", 1028)[0] * 1024 << block_bits
    return "unknown", 0


def _qcow2_length(unpack: _Unpack) -> int:
    """Past the start of the last cluster. QEMU would read the missing ones as zeros."""
    version, cluster_bits, entries, table = unpack(">4xI12xI12xIQ", 0)
    if not 9 <= cluster_bits <= 21 or entries > 2**22:
        raise BadImageError("has a damaged qcow2 header")
    step = 2 if version >= 3 and unpack(">Q", 72)[0] & 16 else 1  # Subclusters double each entry.
    compressed_offset, last = (1 << 70 - cluster_bits) - 1, 0
    for second in {entry & _QCOW2_OFFSET for entry in unpack(f">{entries}Q", table)} - {0}:
        for entry in unpack(f">{2**cluster_bits // 8}Q", second)[::step]:
            last = max(last, entry & (compressed_offset if entry >> 62 & 1 else _QCOW2_OFFSET))
    return last + 1
