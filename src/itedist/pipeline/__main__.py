"""The entry point of a job: python -m itedist.pipeline MANIFEST RULE [TASKS] [--force] [--marker PATH]."""

import sys

from itedist.pipeline.fork_client import request_job

if __name__ == "__main__":
    if (exit_status := request_job(sys.argv[1:])) is not None:
        sys.exit(exit_status)
    from itedist.pipeline.job_main import main  # deferred, because the fork server exists to avoid these imports

    main(sys.argv[1:])
