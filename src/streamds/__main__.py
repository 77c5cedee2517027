"""``python -m streamds``."""

import sys

from streamds.cli.main import main

sys.exit(main())
