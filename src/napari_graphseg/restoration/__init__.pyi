# lazy_loader reads this stub at run time, and accepts only relative imports.
# ruff: noqa: TID252
from .colorization import Colorizer as Colorizer
from .colorization import colorize as colorize
from .hole_selection import select_hole as select_hole
from .inpainting import inpaint as inpaint
