"""Digests that name cached files and MLflow runs."""

import hashlib
import json
from pathlib import Path

from recsys.utils.environment import get_cache_directory

# Raise this to recompute every stage. It is in file names but not in keys, so MLflow runs keep their identities.
CACHE_VERSION = 2

_DIGEST_LENGTH = 24
DIGEST_GLOB = "[0-9a-f]" * _DIGEST_LENGTH


def compute_digest(*parts: object) -> str:
    """Return a digest of JSON-serializable values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:_DIGEST_LENGTH]


def get_stage_directory(stage_name: str) -> Path:
    return get_cache_directory() / "stages" / stage_name


def get_stage_path(stage_name: str, key: str) -> Path:
    return get_stage_directory(stage_name) / f"{compute_digest(key, CACHE_VERSION)}.npz"
