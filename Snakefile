"""A simulation study: simulate → fit → score → aggregate → plot, for each cell of a grid.

A cell is a scenario, a grid point and a learner, such as main/n~200/rho~0.5/econml. The grid is in config/config.yaml.
Choose another study with --configfile, and override its keys with --config; see config/README.md.
"""

from snakemake.utils import min_version

from itedist.pipeline.platforms import check_platform

min_version("9.27")
check_platform("This workflow")

from itedist.pipeline.context import WorkflowContext

context = WorkflowContext(workflow, config)


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/simulate.smk"
include: "workflow/rules/fit.smk"
include: "workflow/rules/score.smk"
include: "workflow/rules/aggregate.smk"
include: "workflow/rules/plot.smk"


rule all:
    default_target: True
    input:
        rules.plot.output.page,
        rules.plot.output.artifacts,
        rules.aggregate.output,
