"""The record that makes a command complete: the digest of its inputs, and the checksums of its output files."""

import json
from collections.abc import Iterable
from pathlib import Path

from recsys.utils.environment import create_cache_directory
from recsys.utils.files import compute_checksum, write_text


def write_completion_record(path: Path, input_digest: str, output_paths: Iterable[Path]) -> None:
    create_cache_directory(path.parent.name)
    write_text(path, json.dumps(_create_record(input_digest, output_paths)))


def matches_completion_record(path: Path, input_digest: str, output_paths: Iterable[Path]) -> bool:
    """Raise OSError or ValueError if a file is missing or damaged."""
    return json.loads(path.read_bytes()) == _create_record(input_digest, output_paths)


def list_recording_tasks(record_directory: Path, output_path: Path) -> set[str]:
    """Return the names of the tasks whose records hold this file as it is now."""
    checksum = compute_checksum(output_path)
    return {path.name.partition("-")[0] for path in record_directory.glob("*.json") if checksum in path.read_text()}


def _create_record(input_digest: str, output_paths: Iterable[Path]) -> dict[str, object]:
    return {"inputs": input_digest, "outputs": {path.name: compute_checksum(path) for path in output_paths}}
