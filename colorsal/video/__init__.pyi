from ._api import compute_crop_track as compute_crop_track
from ._api import reframe_video as reframe_video
