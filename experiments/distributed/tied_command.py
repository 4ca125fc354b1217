"""What a launcher runs for each rank: the `shoal` command, with its life tied to the launcher's."""

import json
import os
import sys

from ...envs import die_with_parent
from ...launch.cluster import LAUNCHER_VARIABLE
from ..cli import main

if __name__ == "__main__":
    die_with_parent(int(os.environ.pop(LAUNCHER_VARIABLE)))
    sys.path += [folder for folder in json.loads(sys.argv.pop(1)) if folder not in sys.path]
    main()
