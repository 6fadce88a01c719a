import sys

from prompt_opt.cli import main

sys.exit(main())
