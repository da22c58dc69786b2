"""Measure the single-core CPU seconds of `effect()` after a fit at n = 20000, against `CausalForestDML`."""

import pickle
import warnings

from common import fit_paper_model, measure_cpu_seconds, simulate_observations
from econml.dml import CausalForestDML
from joblib import parallel_config
from threadpoolctl import threadpool_limits


def main():
    data, X_new = simulate_observations(20_000), simulate_observations(10_000).features
    fit_paper_model(simulate_observations(200), "native").effect(X_new[:1])  # warm-up: compiles the kernels

    econml_model = CausalForestDML(discrete_treatment=True, n_estimators=2000, n_jobs=1, random_state=0)
    fit_seconds = measure_cpu_seconds(lambda: econml_model.fit(data.outcome, data.treatment, X=data.features))
    print(f"EconML fit: {fit_seconds:.3g} s")
    model = fit_paper_model(data, "native")
    print(f"itedist, first call, 1 row: {measure_cpu_seconds(model.effect, X_new[:1]):.2g} s")
    for row_count in (1, 100, len(X_new)):
        seconds, econml_seconds = (
            measure_cpu_seconds(predict, X_new[:row_count], repeat_count=5 if row_count < 1000 else 1)
            for predict in (model.effect, econml_model.effect)
        )
        speedup = econml_seconds / seconds
        print(f"{row_count} rows: EconML {econml_seconds:.2g} s; itedist {seconds:.2g} s ({speedup:.1f}×)")

    pickled = pickle.dumps(model)
    seconds = measure_cpu_seconds(pickle.loads(pickled).effect, X_new[:1])
    print(f"itedist pickle: {len(pickled) / 1e6:.1f} MB; the first call after loading takes {seconds:.2g} s")


if __name__ == "__main__":
    with threadpool_limits(1), parallel_config(backend="sequential"), warnings.catch_warnings(action="ignore"):
        main()
