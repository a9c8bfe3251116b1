"""The constants and limits that no kernel reads. Those of kernels are in _include/constants.h."""

DROPPED_FRACTION = 1 - 0.95  # slightly above 0.05, which determines how halves round
BORDER_FRACTION = 0.02


class TooManyRegionsError(ValueError):
    """The region count exceeds the limit of a backend whose time is quadratic in it."""


def compute_border_widths(height: int, width: int) -> tuple[int, int]:
    """Return the widths of the masked strips at the left and right, and at the top and bottom."""
    return round(BORDER_FRACTION * width), round(BORDER_FRACTION * height)


def compute_drop_budget(pixel_count: int) -> int:
    """The rarest colors are dropped from the palette while their pixel total stays below this."""
    return round(pixel_count * DROPPED_FRACTION)


def validate_region_count(region_count: int, max_regions: int, backend: str) -> None:
    if region_count > max_regions:
        raise TooManyRegionsError(
            f"the image has {region_count:,} regions, and the limit of the {backend} backend is "
            f"{max_regions:,}: raise min_size or k, or use the cpu backend"
        )
