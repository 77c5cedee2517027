# For editors. compat/import_paths.py makes the module.
from streamds.compat.py_transforms import *
from streamds.vision import *  # type: ignore[assignment]
