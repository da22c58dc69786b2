"""The entry point of a worker. It is not in `worker`, whose classes would then be pickled as those of `__main__`."""

import sys

from itedist.pipeline.worker import serve_requests

if __name__ == "__main__":
    serve_requests(*map(int, sys.argv[1:]))
