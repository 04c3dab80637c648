"""What `shardsim trace` runs."""

import os
import sys

if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"  # OpenMP's threads do not survive a fork.
    from shardsim.tracing.request import main

    sys.exit(main())
