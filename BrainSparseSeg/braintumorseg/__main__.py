import sys

from braintumorseg.cli.main import main

sys.exit(main())
