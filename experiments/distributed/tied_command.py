"""What a launcher runs for each rank: the `shoal` command, with its life tied to the launcher's."""

import os
import sys

from ...launch.cluster.jobs import LAUNCHER_VARIABLE
from ...launch.machine.children import die_with_parent
from ..cli.main import main

if __name__ == "__main__":
    die_with_parent()
    if os.environ.pop(LAUNCHER_VARIABLE) != str(os.getppid()):
        sys.exit("shoal: the launcher has gone")
    sys.path += [folder for folder in sys.argv.pop(1).split(os.pathsep) if folder not in sys.path]
    main()
