# lazy_loader reads this file at run time, and accepts only relative imports.
# ruff: noqa: TID252
from .automatic import auto_seeds as auto_seeds
from .automatic import auto_segment as auto_segment
from .core.result import Result as Result
from .core.sparse_seeds import SparseSeeds as SparseSeeds
from .errors import ConvergenceError as ConvergenceError
from .errors import FileFormatError as FileFormatError
from .errors import InvalidInputError as InvalidInputError
from .errors import OverwriteError as OverwriteError
from .errors import TooLargeError as TooLargeError
from .io import ImageFile as ImageFile
from .io import read_image as read_image
from .io import read_seeds as read_seeds
from .io import write_labels as write_labels
from .restoration import Colorizer as Colorizer
from .restoration import colorize as colorize
from .restoration import inpaint as inpaint
from .restoration import select_hole as select_hole
from .session import Session as Session
from .session import segment as segment
from .session import warm_up as warm_up
from .skimage_compat import random_walker as random_walker
from .tracking.api import Tracks as Tracks
from .tracking.api import track_objects as track_objects
