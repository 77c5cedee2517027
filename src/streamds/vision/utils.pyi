# For editors. compat/import_paths.py makes the module.
from streamds.vision import *
