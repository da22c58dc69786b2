"""Compare a forest's estimates with grf's, on data sets that grf has analyzed.

DATA_DIRECTORY holds n200.parquet, n2000.parquet and n20000.parquet (rho, replicate, sex, sbp, x0, a, y),
grf.csv (grf's estimates for each data set) and tolerances.csv (by forest and n).
"""

import argparse
import sys
from pathlib import Path

import pandas as pd

from itedist.estimation.data import Observations, Settings
from itedist.estimation.fit import ForestFit
from itedist.estimation.methods.registry import METHODS
from itedist.forests.registry import FORESTS


def compute_estimates(rows: pd.DataFrame, forest: str, seed: list[int]) -> dict[str, float]:
    """Return the estimates for one data set, keyed by the column names of grf.csv."""
    data = Observations(rows.y.to_numpy(float), rows.a.to_numpy(float), rows[["sex", "sbp", "x0"]].to_numpy(float))
    fit = ForestFit(data, Settings(forest, min_node_size=1 if len(rows) == 200 else 5), seed)
    estimates = {"ate": fit.ate.value, "ate_se": fit.design.compute_standard_error(fit.scores)}
    for method in ("crf", "extended"):
        distribution = METHODS[method].estimate(fit)
        estimates |= {
            f"{method}_sd": distribution.sd.value,
            f"{method}_pep": distribution.estimate_probability_above(0).value,
        }
    return estimates


def compute_differences(data_directory: Path, forest: str, n: int, replicate_count: int) -> pd.DataFrame:
    """Return itedist's estimates minus grf's, indexed by rho and replicate."""
    samples = pd.read_parquet(data_directory / f"n{n}.parquet").query("replicate < @replicate_count")
    actual = pd.DataFrame(
        {"rho": rho, "replicate": replicate} | compute_estimates(rows, forest, [n, int(replicate)])
        for (rho, replicate), rows in samples.groupby(["rho", "replicate"])
    ).set_index(["rho", "replicate"])
    expected = pd.read_csv(data_directory / "grf.csv").query("n == @n").set_index(["rho", "replicate"])
    return actual - expected.loc[actual.index, actual.columns]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--forest", nargs="+", default=list(FORESTS))
    parser.add_argument("--n", nargs="+", type=int, default=[200, 2000, 20000])
    options = parser.parse_args()
    tolerances = pd.read_csv(options.data_directory / "tolerances.csv").query(
        "forest in @options.forest and n in @options.n"
    )
    failure_count = 0
    for (forest, n, replicate_count), tolerance in tolerances.set_index(["forest", "n", "replicates"]).iterrows():
        by_rho = compute_differences(options.data_directory, forest, n, replicate_count).groupby("rho")
        means = by_rho.mean()
        exceedance_count = int((means.abs() > tolerance).to_numpy().sum())
        failure_count += exceedance_count
        means.loc["largest MCSE"], means.loc["tolerance"] = by_rho.sem().max(), tolerance
        print(f"\n{forest}, n = {n}: itedist − grf, mean of {replicate_count}; {exceedance_count} exceed the tolerance")
        print(means.round(4).to_string(), flush=True)
    sys.exit(1 if failure_count else 0)


if __name__ == "__main__":
    main()
