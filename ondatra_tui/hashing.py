"""Short, stable hashes. They are stored, so their values must never change."""

from hashlib import blake2b


def digest(*parts: object) -> str:
    """Return a short, stable hash of these values."""
    return blake2b("\0".join(map(str, parts)).encode(errors="surrogatepass"), digest_size=12).hexdigest()
