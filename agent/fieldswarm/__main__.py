import sys

from fieldswarm.cli.main import main

sys.exit(main())
