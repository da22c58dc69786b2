"""Version numbers are part of the stored keys, so results must not change unless a version does.

After an intended change, increment the version of what changed, then run this file to store the new answers.
"""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from itedist.estimation import STACK_VERSION
from itedist.estimation.bootstrap import Resampler
from itedist.estimation.data import Observations, Settings
from itedist.estimation.fit import ForestFit
from itedist.estimation.methods.registry import METHODS
from itedist.forests.registry import FORESTS
from itedist.simulation import SAMPLE_VERSION
from itedist.simulation.sampling import draw_sample, make_replicate_seed
from itedist.simulation.truth import compute_effect_range
from itedist.study.expansion import iter_processes
from itedist.study.loader import load_builtin_scenarios

ANSWERS_PATH = Path(__file__).with_name("answers.json")


def compute_answers():
    process = next(iter_processes(load_builtin_scenarios()["main"]))
    sample, answers = draw_sample(process, process.n, make_replicate_seed(1, process.n, 0)), {}
    data = Observations(sample.outcome, sample.treatment, np.column_stack(list(sample.features.values())))
    middle = np.array([np.mean(compute_effect_range(process))])
    for nuisances, (forest, forest_entry) in itertools.product(("forest", "blended"), FORESTS.items()):
        settings = Settings(forest, 60, 1, nuisances=nuisances)
        suffix = "" if nuisances == "forest" else f", stack {STACK_VERSION}"
        fit = ForestFit(data, settings, [1])
        refit = Resampler(data, settings, [1], 0).apply(lambda dataset: dataset.fit).value
        for method, entry in METHODS.items():
            distribution, recomputed = entry.estimate(fit), entry.estimate(refit)
            estimates = [
                *fit.ate,
                distribution.sd.value,
                distribution.estimate_probability_above(0).value,
                distribution.density(middle)[0],
            ]
            versions = f"samples {SAMPLE_VERSION}, {forest} {forest_entry.version}, {method} {entry.version}{suffix}"
            answers[versions] = [*estimates, recomputed.sd.value, recomputed.estimate_probability_above(0).value]
    return answers


def test_results_change_only_with_version_number():
    stored = json.loads(ANSWERS_PATH.read_text())
    for versions, estimates in compute_answers().items():
        assert estimates == pytest.approx(stored[versions], abs=1e-8), versions


if __name__ == "__main__":
    earlier = json.loads(ANSWERS_PATH.read_text())
    current = {versions: earlier.get(versions, estimates) for versions, estimates in compute_answers().items()}
    ANSWERS_PATH.write_text(json.dumps(current, indent=1) + "\n")
