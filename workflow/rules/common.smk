RESULTS = context.store.directory
LOGS = context.store.root / "logs"
# Snakemake deletes a job's outputs as the job starts. A job that adds to the store therefore declares only a marker.
MARKERS = context.marker_directory


wildcard_constraints:
    scenario=r"[^/]+",  # main
    point=r"n~\d+(/[^/~]+~[^/~]+)*",  # n~200/rho~0.5
    learner=r"[^/~]+(/[^/~]+~[^/~]+)*",  # native, or native/min_node_size~5
    # replicates~0-100. Small cells share a job that is named for the first of them: replicates~0-100_cells~5.
    batch=r"(replicates|cells)~[^/]+",


def get_cell_summaries(wildcards):
    """Expand the grid into the summary of each scenario, grid point and learner."""
    cells = context.schedule_grid()
    return expand(
        RESULTS / "cells/{scenario}/{point}/{learner}/summary.csv",
        zip,
        scenario=[cell.scenario for cell in cells],
        point=[cell.point for cell in cells],
        learner=[cell.learner for cell in cells],
    )


def declare_artifact_output(artifact, file_name):
    """Return an output of the rule plot. The first file of each artifact is included in `snakemake --report`."""
    if file_name != artifact.files[0]:
        return update(RESULTS / file_name)
    return report(
        update(RESULTS / file_name),
        caption=f"../report/{artifact.kind}.rst",
        category=artifact.directory.title(),
    )
