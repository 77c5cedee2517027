# For editors. compat/import_paths.py makes the module.
from streamds.compat.py_transforms import OneHotOp as OneHotOp
from streamds.transforms import *
