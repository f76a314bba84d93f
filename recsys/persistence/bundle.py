"""A bundle is JSON metadata and plain arrays in one verified `.npz` file, with no pickle."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

lazy import numpy as np

from recsys.utils.files import atomic_write

_METADATA_MEMBER = "facts.npy"


class DamagedFileError(Exception):
    """A bundle's bytes are not those that were written."""


def write_bundle(path: Path, metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Write JSON metadata and plain arrays as one `.npz` file, with no pickle."""
    members: dict[str, Any] = {
        Path(_METADATA_MEMBER).stem: np.frombuffer(json.dumps(metadata).encode(), np.uint8),
        **arrays,
    }
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, **members)


def read_metadata(path: Path) -> dict[str, Any]:
    """Read and verify a bundle's metadata alone."""
    with _open_bundle(path) as archive:
        return _parse_metadata(archive)


def read_bundle(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Verify a whole bundle, and return its metadata and arrays."""
    with _open_bundle(path) as archive:
        # numpy trusts an array's header, and may stop reading before zipfile has compared the checksum.
        if member_name := archive.testzip():
            raise BadZipFile(f"wrong checksum for {member_name}")
        arrays = {}
        for member_name in archive.namelist():
            if member_name != _METADATA_MEMBER:
                with archive.open(member_name) as member:
                    arrays[member_name.removesuffix(".npy")] = np.lib.format.read_array(member)
        return _parse_metadata(archive), arrays


def _parse_metadata(archive: ZipFile) -> dict[str, Any]:
    return json.loads(np.load(BytesIO(archive.read(_METADATA_MEMBER))).tobytes())


@contextmanager
def _open_bundle(path: Path) -> Iterator[ZipFile]:
    with path.open("rb") as file:
        try:
            # No checksum covers the zip directory, where one wrong byte can hide a member.
            # The member count is 12 bytes before the end of an archive without a comment.
            file.seek(-12, os.SEEK_END)
            member_count = int.from_bytes(file.read(2), "little")
            with ZipFile(file) as archive:
                if len(set(archive.namelist())) != member_count:
                    raise BadZipFile(f"expected {member_count} members")
                yield archive
        except MemoryError:
            raise
        except Exception as error:  # zipfile raises a dozen types, depending on which byte is wrong
            raise DamagedFileError(f"{path.name}: {error}") from error
