"""Hashes of values, for comparing them without storing them."""

import hashlib


def hash_values(*parts: object) -> str:
    """Return the SHA-256 of bytes, and of other values whose `repr` identifies them."""
    digest = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else ascii(part).encode()
        digest.update(b"%d:%b" % (len(data), data))
    return digest.hexdigest()
