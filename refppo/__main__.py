"""`python -m refppo` is the same command as `refppo`."""

import sys

from refppo.cli.main import main

sys.exit(main())
