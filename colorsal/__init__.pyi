from . import apnet as apnet
from . import data as data
from . import datasets as datasets
from . import dropin as dropin
from . import evaluation as evaluation
from . import fast as fast
from . import features as features
from . import methods as methods
from . import metrics as metrics
from . import priors as priors
from . import studies as studies
from . import video as video
from ._api import analyze_image as analyze_image
from ._api import crop as crop
from ._api import cut as cut
from ._api import cutout as cutout
from ._api import saliency as saliency
from ._api import thumbnail as thumbnail
from ._pipeline import ImageAnalysis as ImageAnalysis

__version__: str
