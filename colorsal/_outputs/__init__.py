"""Stamps, the manifest, the box journal and the overwrite policy of stored outputs."""
