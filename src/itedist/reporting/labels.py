"""Display labels for a study's scenarios, learners, methods, estimands and parameters."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from itedist.reporting.artifacts import CellKey, Parameters, Variant, group_by
from itedist.reporting.formatting import format_number, join_words
from itedist.scoring.schema import Value
from itedist.study.resolved import ResolvedStudy

type LabeledKeys = tuple[tuple[str, str], ...]  # the prefix and the formatted value of each key, scenario first
type _Product = dict[str, tuple[str, ...]]  # the values of each key, by prefix

FOREST_METHODS_LABEL = "Forest methods"
METRIC_LABELS = {
    "bias": "Bias",
    "mse": "MSE",
    "coverage": "Coverage",
    "mean": "Mean",
    "at_boundary": "At boundary",
    "withheld": "Withheld",
    "empirical_se": "Empirical SE",
    "interval_width": "Mean CI width",
    "bias_eliminated_coverage": "Bias-eliminated coverage",
    "rejection_rate": "Rejection rate",
    "cpu_seconds": "Seconds",
}
_DEFAULT_COLUMN_LABELS = {
    "alpha": "α",
    "beta": "β",
    "gamma": "γ",
    "delta": "δ",
    "kappa": "κ",
    "rho": "ρ",
    "sigma": "σ",
    "tau": "τ",
    "theta": "θ",
    "n_estimators": "trees",
    "min_node_size": "node size",
}


class Labels:
    """Formats the keys of one study for display."""

    def __init__(self, provenance: dict[str, Any]) -> None:
        study = provenance["study"]
        self._resolved_study = resolved_study = ResolvedStudy(study)
        self._learner_labels = {name: resolved_study.get_learner_label(name) for name in study["learners"]}
        self._method_labels = {method["name"]: method["label"] for method in provenance["methods"]}
        self.forest_methods = [method.name for method in resolved_study.methods if method.shares_fit]
        # A parameter that is constant within a scenario is implied by the scenario's label.
        self._constant_parameters = {
            scenario: {name for name, values in resolved_study.get_grid(scenario).items() if len(values) == 1} - {"n"}
            for scenario in study["scenarios"]
        }

    def format_scenario(self, name: str) -> str:
        return self._resolved_study.get_scenario_label(name)

    def format_learner(self, name: str) -> str:
        """Return the learner's label. A name that includes swept settings, as in claims.csv, is returned unchanged."""
        return self._learner_labels.get(name, name)

    def format_method(self, name: str) -> str:
        return self._method_labels[name]

    def format_method_group(self, names: Sequence[str]) -> str:
        """Return one label for methods that have identical estimates."""
        if len(names) > 1 and len(names) == len(self._method_labels):
            return "All methods"
        if len(names) > 2 and list(names) == self.forest_methods:
            return FOREST_METHODS_LABEL
        return " = ".join(map(self.format_method, names))

    def format_estimand(self, name: str) -> str:
        return self._resolved_study.get_estimand(name).label

    def format_score_name(self, estimand: str, metric: str) -> str:
        """Return a label such as "ATE bias". An estimand that has no true value is itself the score."""
        if not self._resolved_study.get_estimand(estimand).has_truth:
            return self.format_estimand(estimand)
        metric_label = METRIC_LABELS[metric]
        return f"{self.format_estimand(estimand)} {metric_label if metric_label.isupper() else metric_label.lower()}"

    def format_column(self, name: str) -> str:
        return self._resolved_study.get_column_label(name) or _DEFAULT_COLUMN_LABELS.get(name, name)

    def format_parameters(self, parameters: Parameters) -> str:
        return ", ".join(f"{self.format_column(name)} = {format_parameter_value(value)}" for name, value in parameters)

    def format_variant(self, variant: Variant) -> str:
        return join_nonempty([self.format_learner(variant.learner), self.format_parameters(variant.settings)])

    def format_distinct_keys(self, cells: Sequence[CellKey], separator: str = ", ") -> list[str]:
        """Return a label for each cell that contains only the keys in which `cells` differ."""
        scenarios_differ = len({cell.scenario for cell in cells}) > 1
        learners_differ = len({cell.variant.learner for cell in cells}) > 1
        common_parameters = set.intersection(*(set(cell.values.items()) for cell in cells))
        labels = []
        for cell in cells:
            implied_names = self._constant_parameters[cell.scenario] if scenarios_differ else ()
            parameters = tuple(
                (name, value)
                for name, value in cell.values.items()
                if (name, value) not in common_parameters and name not in implied_names
            )
            scenario = self.format_scenario(cell.scenario) if scenarios_differ else ""
            learner = self.format_learner(cell.variant.learner) if learners_differ else ""
            labels.append(join_nonempty([scenario, learner, self.format_parameters(parameters)], separator))
        return labels

    def format_common_keys(self, cells: Sequence[CellKey]) -> str:
        """Return a label for the learner and parameters that all `cells` have in common."""
        learners = {cell.variant.learner for cell in cells}
        learner = f"the learner {self.format_learner(*learners)}" if len(learners) == 1 else ""
        parameters = (item for item in cells[0].values.items() if all(item in cell.values.items() for cell in cells))
        return join_words(filter(None, [learner, *(self.format_parameters((item,)) for item in parameters)]))

    def label_keys(self, cell: CellKey) -> LabeledKeys:
        """Return the keys of `cell` for `format_cell_subset`. The scenario is empty if the study has only one."""
        has_other_scenarios = len(self._constant_parameters) > 1
        return (
            ("", self.format_scenario(cell.scenario) if has_other_scenarios else ""),
            ("learner ", self.format_learner(cell.variant.learner)),
            *((f"{self.format_column(name)} = ", format_parameter_value(value)) for name, value in cell.values.items()),
        )


def format_cell_subset(subset: Iterable[LabeledKeys], all_cells: Sequence[LabeledKeys]) -> str:
    """Name the cells in `subset` as a union of Cartesian products, such as "main (ρ = 0 or 1, n = 200); skewed".

    A key is omitted from a product that has every value that the key takes in that scenario of `all_cells`.
    """
    names = []
    for scenario, cells in group_by(subset, lambda keys: keys[0]).items():
        products: list[_Product] = [{prefix: (value,) for prefix, value in keys[1:]} for keys in cells]
        scenario_keys = {key for keys in all_cells if keys[0] == scenario for key in keys[1:]}
        value_counts = Counter(prefix for prefix, _ in scenario_keys)
        for prefix in reversed(dict.fromkeys(prefix for product in products for prefix in product)):
            products = _merge_products(products, prefix)
        for product in products:
            conditions = ", ".join(
                prefix + join_words(values, "or")
                for prefix, values in product.items()
                if len(values) < value_counts[prefix]
            )
            names.append(f"{scenario[1]} ({conditions})" if scenario[1] and conditions else scenario[1] or conditions)
    return "; ".join(names) or "every cell"


def _merge_products(products: list[_Product], prefix: str) -> list[_Product]:
    """Merge the products that differ only in the key `prefix`."""
    groups = group_by(products, lambda product: (prefix in product, *(product | {prefix: ()}).items()))
    return [
        first | {prefix: tuple(value for product in (first, *others) for value in product[prefix])} if others else first
        for first, *others in groups.values()
    ]


def format_parameter_value(value: Value) -> str:
    """Format a grid value or setting with up to 10 significant digits."""
    return value if isinstance(value, str) else format_number(value, ".10g")


def format_count_range(counts: Iterable[int], separator: str = " to ") -> str:
    """Format the minimum and maximum of `counts`, or one number if they are equal."""
    sorted_counts = sorted(counts) or [0]
    return separator.join(dict.fromkeys((str(sorted_counts[0]), str(sorted_counts[-1]))))


def format_level(level: float) -> str:
    """Format a confidence level as a percentage."""
    return f"{100 * level:g}%"


def join_nonempty(parts: Iterable[str], separator: str = ", ") -> str:
    return separator.join(filter(None, parts))
