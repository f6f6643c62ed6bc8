import sys

from fieldswarm.cli import main

sys.exit(main())
