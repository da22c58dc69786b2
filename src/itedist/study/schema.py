"""The pydantic schema of a study file, from which `config/study.schema.json` is generated."""

import contextlib
import json
import keyword
import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    JsonValue,
    PlainValidator,
    Tag,
    WithJsonSchema,
    model_validator,
)

from itedist.estimation import NUISANCE_KINDS
from itedist.estimation.estimands import DEFAULT_ESTIMANDS, ESTIMANDS, parse_estimand
from itedist.estimation.intervals import DEFAULT_LEVEL
from itedist.estimation.methods.registry import METHODS, STUDY_METHODS
from itedist.estimation.predictions import ARRAY_KEYS
from itedist.exceptions import format_suggestion
from itedist.forests.registry import FORESTS
from itedist.simulation.dgp import (
    CLUSTER_SIZE,
    MAX_SAMPLE_ROWS,
    OBSERVED_FORMULAS,
    OUTCOME_DIFFERENCE,
    TREATED_OUTCOME,
    to_variable_key,
)
from itedist.simulation.formulas import parse_formula
from itedist.study.cells import DEFAULT_TEST_SIZE, count_points, list_combinations
from itedist.study.user_files import locate_inputs, normalize_relative_path, normalize_target, split_target

MAX_REPLICATES = 100_000
MAX_RESAMPLES = 10_000
MAX_TREES = 100_000
MAX_LABEL_LENGTH = 80
MAX_SWEPT_METHODS = 100


def _parse_number(value: Any) -> int | float:
    """Return `value` as a finite number, and as an int if it is integral, so that 1 and 1.0 are identical."""
    if isinstance(value, str):  # a quoted number, or a JSON object key
        with contextlib.suppress(ValueError):
            value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e300:
        raise ValueError(f"expected a finite number; got {value!r:.60}")
    return int(value) if value == math.floor(value) and abs(value) < 2**53 else float(value)


def parse_count(value: Any, maximum: int, minimum: int = 1) -> int:
    """Return `value` as an integer from `minimum` to `maximum`, or raise `ValueError`."""
    value = _parse_number(value)
    if not isinstance(value, int) or value < minimum:
        raise ValueError(f"expected an integer >= {minimum}; got {value!r}")
    if value > maximum:
        raise ValueError(f"{value:,} exceeds the limit of {maximum:,}")
    return value


def _make_count_by_n_annotations(maximum: int, mapping_minimum: int = 1) -> tuple[PlainValidator, WithJsonSchema]:
    """Return the validator and JSON schema of a count, or of a mapping from sample sizes to counts."""

    def validate_counts(value: Any) -> int | dict[str, int]:
        if not isinstance(value, dict):
            return parse_count(value, maximum)
        keys = [n if n == "default" else str(parse_count(n, MAX_SAMPLE_ROWS)) for n in value]
        return {
            key: parse_count(item, maximum, mapping_minimum) for key, item in zip(keys, value.values(), strict=True)
        }

    count_schema = {"type": "integer", "minimum": 1, "maximum": maximum}
    mapping_schema = {
        "type": "object",
        "propertyNames": {"pattern": "^([0-9]+|default)$"},
        "additionalProperties": count_schema | {"minimum": mapping_minimum},
    }
    return PlainValidator(validate_counts), WithJsonSchema({"anyOf": [count_schema, mapping_schema]})


def _validate_level(value: Any) -> float:
    if not 0.5 <= (level := _parse_number(value)) <= 0.999:
        raise ValueError(f"expected a proportion from 0.5 to 0.999, such as 0.9; got {level!r}")
    return level


def _validate_timeout(value: Any) -> float:
    if (seconds := _parse_number(value)) <= 0:
        raise ValueError(f"expected a positive number of seconds; got {seconds!r}")
    return seconds


def _validate_formula(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError(f"expected a formula or a number; got {value!r:.60}")
    parse_formula(str(value))
    return str(value)


def _validate_name(value: Any) -> str:
    """Return `value` as a name that is safe in a path and in a spreadsheet cell."""
    name = str(value)
    if "/" in name or "\\" in name or ".." in name:
        raise ValueError(f"the name {name!r:.60} must not contain /, \\ or ..")
    if not (name[:1].isalnum() and name.isprintable() and len(name) <= 60):
        raise ValueError(f"the name {name!r:.60} must start with a letter or digit and have at most 60 characters")
    return name


def _validate_text(value: Any) -> str:
    if not isinstance(value, str | int | float) or not str(value).strip():
        raise ValueError(f"expected nonempty text; got {value!r:.60}")
    return str(value)


def _validate_label(value: Any) -> str:
    """Return `value` as a single-line label for tables and figures."""
    text = " ".join(_validate_text(value).split())
    if not text.isprintable() or len(text) > MAX_LABEL_LENGTH:
        raise ValueError(f"a label must have at most {MAX_LABEL_LENGTH} characters, all printable; got {text!r:.60}")
    return text


def _validate_directory_name(name: str) -> str:
    if not re.fullmatch(r"[\w .+-]+", name):
        raise ValueError(f"{name!r} is not a valid directory name: use letters, digits, spaces and . _ + -")
    return name


def _validate_identifier(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
        raise ValueError(
            f"{name!r:.60} is not a valid identifier: use letters, digits and _, and no keyword such as `lambda`"
        )
    return name


class ScalarAsList:
    """An annotation for a list field that also accepts a single item."""

    @staticmethod
    def __get_pydantic_core_schema__(source: Any, handler: Any) -> Any:
        wrap_scalar = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
        return wrap_scalar.__get_pydantic_core_schema__(source, handler)

    @staticmethod
    def __get_pydantic_json_schema__(schema: Any, handler: Any) -> Any:
        list_schema = handler(schema)
        return {"anyOf": [list_schema, list_schema["items"]]}


def _deduplicate_values(values: list[Any]) -> list[Any]:
    """Return the distinct items of the nonempty list `values`, in order."""
    if not values:
        raise ValueError("the list is empty")
    return list({repr(value): value for value in values}.values())


def _make_count_annotations(maximum: int) -> tuple[PlainValidator, WithJsonSchema]:
    """Return the validator and JSON schema of an integer from 1 to `maximum`."""
    schema = {"type": "integer", "minimum": 1, "maximum": maximum}
    return PlainValidator(lambda value: parse_count(value, maximum)), WithJsonSchema(schema)


def _make_type_discriminator(value_type: type) -> Discriminator:
    return Discriminator(lambda value: "[matched]" if isinstance(value, value_type) else "[other]")


# Unions discriminated by the input's type, so that an error refers only to the intended member.
A = TypeVar("A")
B = TypeVar("B")
OneOrList = Annotated[
    Annotated[A, Tag("[other]")] | Annotated[list[B], AfterValidator(_deduplicate_values), Tag("[matched]")],
    _make_type_discriminator(list),
]
TextOr = Annotated[Annotated[A, Tag("[matched]")] | Annotated[B, Tag("[other]")], _make_type_discriminator(str)]

AsList = (ScalarAsList, AfterValidator(_deduplicate_values))
CountByN = int | dict[str, int]
Replicates = Annotated[CountByN, *_make_count_by_n_annotations(MAX_REPLICATES)]
BootstrapReplicates = Annotated[CountByN, *_make_count_by_n_annotations(MAX_REPLICATES, mapping_minimum=0)]
Resamples = Annotated[CountByN, *_make_count_by_n_annotations(MAX_RESAMPLES)]
TreeCount = OneOrList[
    Annotated[CountByN, *_make_count_by_n_annotations(MAX_TREES)], Annotated[int, *_make_count_annotations(MAX_TREES)]
]
NodeSize = OneOrList[
    Annotated[CountByN, *_make_count_by_n_annotations(MAX_SAMPLE_ROWS)],
    Annotated[int, *_make_count_annotations(MAX_SAMPLE_ROWS)],
]
Seed = Annotated[int, BeforeValidator(lambda value: parse_count(value, 2**53 - 1, minimum=0))]
Number = Annotated[int | float, PlainValidator(_parse_number), WithJsonSchema({"type": "number"})]
Level = Annotated[
    float, PlainValidator(_validate_level), WithJsonSchema({"type": "number", "minimum": 0.5, "maximum": 0.999})
]
Timeout = Annotated[float, PlainValidator(_validate_timeout), WithJsonSchema({"type": "number", "exclusiveMinimum": 0})]
RowCount = Annotated[int, BeforeValidator(lambda value: parse_count(value, MAX_SAMPLE_ROWS, minimum=2))]
Formula = Annotated[str, PlainValidator(_validate_formula), WithJsonSchema({"type": ["string", "number"]})]
Name = Annotated[str, BeforeValidator(_validate_name)]
DirectoryName = Annotated[Name, AfterValidator(_validate_directory_name)]
Identifier = Annotated[str, AfterValidator(_validate_identifier)]
Text = Annotated[str, PlainValidator(_validate_text), WithJsonSchema({"type": ["string", "number"]})]
Label = Annotated[str, BeforeValidator(_validate_label)]
RelativePath = Annotated[str, AfterValidator(normalize_relative_path)]
PythonTarget = Annotated[str, AfterValidator(normalize_target)]


NUISANCES = ("outcome", "propensity", "squared_outcome", "squared_residual")
# Listed explicitly, so that adding a built-in method changes no existing study.
DEFAULT_METHODS = ("crf", "extended", "debiased")


def _make_choice_annotations(choices: Iterable[str]) -> tuple[Any, ...]:
    """Return the validator and JSON schema of a string that must be in `choices`."""

    def check_choice(name: str) -> str:
        if name not in choices:
            raise ValueError(f"unknown name {name!r}{format_suggestion(name, choices)}")
        return name

    return AfterValidator(check_choice), Field(json_schema_extra={"enum": list(choices)})


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError(f"expected keys such as {', '.join(list(cls.model_fields)[:3])}; got {data!r:.60}")
        for key in data:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r:.60}{format_suggestion(str(key), cls.model_fields)}")
        return data


class Bootstrap(Section):
    resamples: Resamples | None = None
    """The number of resamples of each replicate. The default is 39, or the minimum for a `level` above 0.95."""
    replicates: BootstrapReplicates | None = None
    """The number of leading replicates to bootstrap; all if absent. In a map by n, 0 means none."""
    stop_early: bool | None = None
    """Stop resampling a replicate once it is clear whether its intervals cover the true value; false if absent."""


class Model(Section):
    model: str | None = None
    """A scikit-learn regressor or classifier, such as LogisticRegression."""
    python: PythonTarget | None = None
    """Alternatively, your function that returns an estimator, as file.py:function."""
    params: dict[str, Any] = {}
    """The arguments of its constructor, or of your function."""

    @model_validator(mode="after")
    def _check_single_source(self) -> Self:
        if (self.model is None) == (self.python is None):
            raise ValueError("specify either `model` or `python`")
        return self


class Method(Section):
    name: Name
    """A built-in method, or your own method's name in the results."""
    python: PythonTarget | None = None
    """Your own method, as file.py:function."""
    params: dict[str, JsonValue] = {}
    """The keyword arguments of your function."""
    sweep: dict[Identifier, Annotated[list[JsonValue], *AsList]] = {}
    """Lists of values of further keyword arguments. Each combination is a method, named like `grf, depth=2`."""
    inputs: Annotated[list[RelativePath], ScalarAsList] = []
    """The files that your function reads. They are copied beside its file, and editing one refits the method."""
    timeout_seconds: Timeout | None = None
    """The time limit of one call of your function. A call that exceeds it counts as a failure."""
    label: Label | None = None
    """The display name in tables and figures."""

    @model_validator(mode="after")
    def _check_implementation(self) -> Self:
        if self.python is None:
            if self.name not in STUDY_METHODS:
                hint = format_suggestion(self.name, STUDY_METHODS)
                raise ValueError(f"{self.name!r} has no `python` and is not a built-in method{hint}")
            for key in ("params", "sweep", "inputs", "timeout_seconds"):
                if getattr(self, key):
                    raise ValueError(f"the built-in method {self.name!r} takes no `{key}`")
            return self
        if self.name in METHODS:  # a comparator's name is allowed, because studies used these names before they existed
            raise ValueError(f"{self.name!r} is a built-in method: rename your method")
        if name := min(self.sweep.keys() & self.params.keys(), default=None):
            raise ValueError(f"{name} is in both `params` and `sweep`")
        if count_points(self.sweep) > MAX_SWEPT_METHODS:
            raise ValueError(f"`sweep` exceeds the limit of {MAX_SWEPT_METHODS} combinations")
        file_names = list({*self.inputs, split_target(self.python)[0]})
        if len(locate_inputs(self.python, file_names)) < len(file_names):
            raise ValueError("two of `inputs` would be copied to the same path; rename one")
        return self

    def expand_sweep(self) -> list[Method]:
        """Return one method for each combination of the values in `sweep`."""
        methods = []
        for arguments in list_combinations(self.sweep):
            suffix = "".join(f", {name}={_format_argument(value)}" for name, value in arguments.items())
            name, label = _validate_name(self.name + suffix), self.label and _validate_label(self.label + suffix)
            update = {"name": name, "label": label, "params": self.params | arguments, "sweep": {}}
            methods.append(self.model_copy(update=update))
        return methods


def _format_argument(value: JsonValue) -> str:
    """Return a swept `value` as a part of a method's name, which is used in paths."""
    return re.sub(r"[/\\]|\.\.", "_", value if isinstance(value, str) else json.dumps(value).replace('"', ""))


class UserEstimand(Section):
    name: Annotated[Identifier, AfterValidator(_validate_name)]
    """Its name in the results, and the key under which your methods return its estimate."""
    python: PythonTarget
    """Your function that computes the true value from a population, as file.py:function."""
    params: dict[str, JsonValue] = {}
    """The keyword arguments of your function."""
    label: Label | None = None
    """The display name in tables and figures."""

    @model_validator(mode="after")
    def _check_name(self) -> Self:
        # The last three name other rows of a fit file.
        if self.name.lower() in (*ESTIMANDS, *ARRAY_KEYS, "density", "cpu_seconds") or self.name.startswith(
            "calibration_"
        ):
            raise ValueError(f"the name {self.name!r} is reserved: rename your estimand")
        return self


def _get_method_name(method: str | Method) -> str:
    return method if isinstance(method, str) else method.name


def _expand_methods(entries: list[str | Method]) -> list[str | Method]:
    """Return `entries` with each sweep expanded, after checking that the names are unique."""
    methods: list[str | Method] = []
    for entry in entries:
        methods += [entry] if isinstance(entry, str) else entry.expand_sweep()
    if duplicates := [name for name, count in Counter(map(_get_method_name, methods)).items() if count > 1]:
        raise ValueError(f"two methods are named {duplicates[0]!r}")
    return methods


def _deduplicate_estimands(entries: list[str | UserEstimand]) -> list[str | UserEstimand]:
    """Return the first spelling of each distinct estimand in `entries`."""
    first_spelling: dict[str, str | UserEstimand] = {}
    for entry in entries:
        if isinstance(entry, str):
            first_spelling.setdefault(parse_estimand(entry).key, entry)
        elif first_spelling.setdefault(entry.name, entry) is not entry:
            raise ValueError(f"two estimands are named {entry.name!r}")
    return list(first_spelling.values())


Forest = Annotated[str, *_make_choice_annotations(FORESTS)]
NuisanceKind = Annotated[str, *_make_choice_annotations(NUISANCE_KINDS)]
MethodSpec = TextOr[Annotated[str, *_make_choice_annotations(STUDY_METHODS)], Method]
EstimandSpec = TextOr[str, UserEstimand]
Product = dict[Identifier, Annotated[list[Number], *AsList]]


class Learner(Section):
    """A list sweeps any of the first five settings: each value is a cell, and the setting a column of the results."""

    forest: OneOrList[Forest, Forest] = "native"
    """The implementation of the causal forest: `native`, or `econml` for EconML's."""
    n_estimators: TreeCount = 2000
    """The number of trees in the causal forest."""
    min_node_size: NodeSize = 5
    """The minimum number of rows in a node of the causal forest, as in grf."""
    orthogonalize: OneOrList[bool, bool] = True
    """If false, every nuisance is a sample mean."""
    nuisances: OneOrList[NuisanceKind, NuisanceKind] = "forest"
    """With `blended`, the forests' predictions are stacked with boosted trees and linear models."""
    label: Label | None = None
    """The display name in tables and figures."""
    outcome: str | Model | None = None
    """A cross-fitted scikit-learn estimator of E[Y | X], instead of a regression forest."""
    propensity: Literal["known"] | str | Model | None = None
    """An estimator of P(A = 1 | X), or `known` for the scenario's true propensity."""
    squared_outcome: str | Model | None = None
    """An estimator of E[Y² | X]."""
    squared_residual: str | Model | None = None
    """An estimator of the residual variance."""
    replicates: Replicates | None = None
    """A cap on this learner's replicates."""
    bootstrap: Bootstrap | None = None
    """A cap on this learner's bootstrap; null for none."""

    @property
    def sweep(self) -> dict[str, list[Any]]:
        return {name: setting for name, setting in self if isinstance(setting, list)}

    @property
    def models(self) -> dict[str, Model]:
        """The user-specified model of each nuisance that has one."""
        specified = {name: getattr(self, name) for name in NUISANCES if getattr(self, name) is not None}
        if self.propensity == "known":
            del specified["propensity"]
        return {name: Model(model=model) if isinstance(model, str) else model for name, model in specified.items()}


class CovariateFile(Section):
    file: RelativePath
    """The path of the data file, relative to the study directory."""
    categorical: Annotated[list[Text], ScalarAsList] = []
    """Columns to treat as categorical, even if their values are numeric."""
    missing: Annotated[list[Text], ScalarAsList] = []
    """Codes for a missing value, such as 999, or bmi=999 for one column."""
    complete_cases: bool = False
    """Whether to exclude the rows with a missing value in a column that the scenario uses."""


class Scenario(Section):
    extends: Name | None = None
    """A scenario of this study, or a built-in one. Variables merge by name; any other key replaces."""
    label: Label | None = None
    """The display name in tables and figures."""
    description: str = ""
    """A description of the scenario for the report."""
    python: PythonTarget | None = None
    """Your function that simulates the data, as file.py:function. It replaces all formulas and `features`."""
    params: dict[str, JsonValue] = {}
    """The keyword arguments of your function, in addition to the values of the grid."""
    grid: OneOrList[Product, Product] = {}
    """Values of n and of any other names. Every combination is a cell. A list of such maps gives just their cells."""
    covariates: TextOr[RelativePath, CovariateFile] | None = None
    """A data file inside the study directory. Rows are drawn from it, and its columns are variables."""
    variables: Annotated[dict[Identifier, Formula | None], Field(max_length=1000)] = {}
    """Formulas, in any order. Each may use the grid and the other variables. Null drops an inherited one."""
    features: Annotated[list[str], *AsList] = []
    """The variables that the estimators observe."""
    propensity: Formula | None = None
    """P(A = 1), strictly between 0 and 1."""
    baseline: Formula | None = None
    """The outcome without treatment."""
    effect: Formula | None = None
    """The individual treatment effect."""
    treated_outcome: Formula | None = None
    """The outcome with treatment. It is an alternative to `effect`."""
    cate: Formula | None = None
    """The effect's mean given the features. It is checked against the effect, and never shown to a method."""
    cluster_size: Formula | None = None
    """The number of rows in a cluster: a number, or a formula that is drawn for each cluster."""
    assignment: Literal["row", "cluster"] = "row"
    """The unit of treatment assignment."""
    replicates: Replicates | None = None
    """The number of data sets in each of this scenario's cells, in place of the study's."""
    bootstrap: Bootstrap | None = None
    """This scenario's bootstrap, in place of the study's. Null turns it off."""
    learners: Annotated[list[Name], *AsList] = []
    """The learners to run; all if absent."""

    @property
    def formulas(self) -> dict[str, str]:
        """The formulas by key, as in `DataGeneratingProcess.formulas`."""
        formulas = {to_variable_key(name): formula for name, formula in self.variables.items()}
        formulas |= {key: getattr(self, key) for key in (*OBSERVED_FORMULAS, "cate", CLUSTER_SIZE)}
        if self.treated_outcome is not None:
            formulas |= {TREATED_OUTCOME: self.treated_outcome, "effect": OUTCOME_DIFFERENCE}
        return {key: formula for key, formula in formulas.items() if formula is not None}


class Study(Section):
    """A simulation study for itedist. Any count or forest setting may be a map by n, with a `default`."""

    name: DirectoryName
    """The results are written to `results/<name>`. The default is the study file's name without its suffix."""
    description: str = ""
    """Printed on the tables, the figures and the report."""
    seed: Seed = 1
    """The seed of all random streams."""
    replicates: Replicates = 100
    """The number of simulated data sets in each cell."""
    level: Level = DEFAULT_LEVEL
    """The level of every confidence interval and prediction interval."""
    test_size: RowCount = DEFAULT_TEST_SIZE
    """The number of new rows of each replicate, on which predictions are scored."""
    bootstrap: Bootstrap | None = None
    """The bootstrap that gives intervals to the estimates that have none. There is none by default."""
    methods: Annotated[list[MethodSpec], *AsList, AfterValidator(_expand_methods)] = list(DEFAULT_METHODS)
    """The methods to compare: names of built-in methods, or maps that describe your own."""
    estimands: Annotated[list[EstimandSpec], *AsList, Field(max_length=100), AfterValidator(_deduplicate_estimands)] = (
        list(DEFAULT_ESTIMANDS)
    )
    """The estimands to score. Each is the name of a built-in estimand, or a map that describes your own."""
    reference: Name | None = None
    """The method that the others are compared with; the first if absent."""
    labels: dict[Identifier, Label] = {}
    """Display labels of grid parameters and swept settings."""
    learners: Annotated[dict[Name, Learner], Field(min_length=1)] = {"native": Learner()}
    """The settings of the forest and its nuisance models, by name. Every method runs with every learner."""
    scenarios: Annotated[dict[Name, Scenario], Field(min_length=1, max_length=500)]
    """The data-generating processes and their grids, by name."""

    @model_validator(mode="after")
    def _check_reference(self) -> Self:
        names = list(map(_get_method_name, self.methods))
        if self.reference is not None and self.reference not in names:
            raise ValueError(
                f"reference: {self.reference!r} is not among `methods`{format_suggestion(self.reference, names)}"
            )
        return self

    def to_resolved_dict(self) -> dict[str, Any]:
        """Return the study as JSON data that loads again. Only `bootstrap` keeps None, which differs from absent."""
        resolved = self.model_dump(mode="json", exclude_none=True)
        for method in resolved["methods"]:
            if isinstance(method, dict):
                del method["sweep"]  # already expanded
        for section in ("learners", "scenarios"):
            for name, entry in getattr(self, section).items():
                if "bootstrap" in entry.model_fields_set and entry.bootstrap is None:
                    resolved[section][name]["bootstrap"] = None
                for key in ("learners", "features", "params"):
                    if not resolved[section][name].get(key, True):
                        del resolved[section][name][key]
        return resolved
