"""The version check that every stored format shares."""


class NewerFormatError(ValueError):
    """A file was written in a format version that this release cannot read."""


def validate_format_version(source: object, version: object, supported_version: int) -> int:
    """Return `version` as an integer from 1 to `supported_version`. `source` names the file."""
    if not str(version).isdecimal() or int(str(version)) < 1:
        raise ValueError(
            f"{source}: the format version must be a positive integer, got {version!r}"
        )
    if (number := int(str(version))) > supported_version:
        raise NewerFormatError(
            f"{source}: format version {number} needs a newer colorsal "
            f"(this release reads up to version {supported_version})"
        )
    return number
