"""Score a directory of maps against a directory of masks with PySODMetrics."""

import json
import sys
from pathlib import Path

import cv2
from serve import collect_sod_results, create_sod_meters

if __name__ == "__main__":
    map_directory, mask_directory = map(Path, sys.argv[1:])
    meters = create_sod_meters()
    for path in sorted(mask_directory.glob("*.png")):
        pair = [
            cv2.imread(str(image_path), cv2.IMREAD_GRAYSCALE)
            for image_path in (map_directory / path.name, path)
        ]
        for meter in meters:
            meter.step(*pair)
    print(json.dumps({name: float(value) for name, value in collect_sod_results(meters).items()}))
