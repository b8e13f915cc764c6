"""Bytes in and out: paths and URLs, the pytree codec, digests, and numbers in text."""
