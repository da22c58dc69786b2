"""Selection of the rows and columns to analyze from a table and the column options of `itedist analyze`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from itedist.analysis import identifiers
from itedist.analysis.outcome import Outcome, parse_event, parse_numeric, parse_outcome, reject_undeclared_censoring
from itedist.analysis.row_checks import find_annotation_rows, reject_duplicate_rows
from itedist.analysis.treatment import Treatment, encode_treatment
from itedist.estimator.validation import encode_clusters, validate_propensity, validate_weights
from itedist.exceptions import InputError
from itedist.tabular.ambiguity import AmbiguousColumnError, collect_errors, format_list_flag
from itedist.tabular.columns import TableParser, to_ordered_categories
from itedist.tabular.missing_codes import reject_off_scale_codes
from itedist.tabular.parsing import factorize_cells, normalize_cells
from itedist.tabular.readers import Table, format_skip_flag
from itedist.tabular.statistical_files import ValueLabels
from itedist.tabular.type_inference import Column

_MAX_LISTED_FEATURES = 30
_MAX_SUBGROUP_COUNT = 50


@dataclass(frozen=True)
class ColumnOptions:
    """The options of `itedist analyze` that describe columns. Each field has the name of its option."""

    outcome: str
    treatment: str
    features: Sequence[str] | None = None
    treated: str | None = None
    control: str | None = None
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()
    missing: Sequence[str] = ()
    decimal: str | None = None
    id: str | None = None
    cluster: str | None = None
    independent: bool = False
    weights: str | None = None
    propensity: str | None = None
    subgroups: Sequence[str] = ()
    outcome_level: str | None = None
    event: str | None = None
    horizon: float | None = None
    uncensored: bool = False


@dataclass
class Cohort:
    """The parsed data. Every series and frame has all rows of the file, and `is_included` selects those to fit."""

    outcome: pd.Series
    treatment: Treatment
    features: pd.DataFrame
    excluded_columns: dict[str, str]  # the reason, by column name
    has_explicit_features: bool  # whether --features was given
    clusters: pd.Series | None = None
    weights: pd.Series | None = None
    propensity: pd.Series | None = None  # unnamed if given as a constant
    subgroups: pd.DataFrame | None = None
    ids: pd.Series | None = None
    units: dict[str, str] = field(default_factory=dict)  # the unit stripped from the cells, by column name
    event: pd.Series | None = None  # 1 if the outcome is the time of an event, and 0 if it is censored
    horizon: float | None = None
    positive_labels: dict[str, str] = field(default_factory=dict)  # the level that counts as 1, by column name
    unmatched_codes: list[str] = field(default_factory=list)  # the entries of --missing that match no cell
    skipped_row_count: int = 0
    value_labels: ValueLabels = field(default_factory=dict)  # of the file, by column name

    @property
    def is_in_compared_arm(self) -> np.ndarray:
        """A mask of the rows that belong to one of the two compared arms."""
        return self.treatment.indicator.notna().to_numpy()

    @property
    def is_in_other_arm(self) -> np.ndarray:
        """A mask of the rows whose treatment is neither of the two compared arms."""
        return self.treatment.labels.notna().to_numpy() & ~self.is_in_compared_arm

    @property
    def has_outcome(self) -> np.ndarray:
        """A mask of the rows of the compared arms that have an outcome, and its event indicator if there is one."""
        has_event = True if self.event is None else self.event.notna().to_numpy()
        return self.is_in_compared_arm & self.outcome.notna().to_numpy() & has_event

    @property
    def is_included(self) -> np.ndarray:
        """A mask of the rows to fit. A row with no outcome is included unless it lacks a design value too."""
        mask = self.is_in_compared_arm
        for column in (self.clusters, self.weights, self.propensity):
            if column is not None:
                mask = mask & (column.notna().to_numpy() | self.has_outcome)
        return mask

    def iterate_used_columns(self) -> Iterator[tuple[str, pd.Series]]:
        """Yield the role and the values of each column that affects the estimates."""
        roles = {"outcome": self.outcome, "event": self.event, "treatment": self.treatment.indicator}
        roles |= {"cluster": self.clusters, "weights": self.weights, "propensity": self.propensity}
        yield from ((role, column) for role, column in roles.items() if column is not None and column.name is not None)
        yield from (("feature", column) for _, column in self.features.items())
        if self.subgroups is not None:
            yield from (("subgroups", column) for name, column in self.subgroups.items() if name not in self.features)


class _ColumnRoles(NamedTuple):
    """The column options, resolved to the names in the header."""

    outcome: str
    treatment: str
    event: str | None
    id: str | None
    cluster: str | None
    weights: str | None
    propensity: str | float | None
    subgroups: list[str]
    candidate_features: list[str]
    declared_features: set[str]  # named by the user, so exempt from identifier detection
    excluded: list[str]


def select_cohort(table: Table, options: ColumnOptions) -> Cohort:
    """Parse and validate `table` under `options`. All ambiguous columns are reported in one `InputError`."""
    parser = TableParser(table, options.decimal, options.missing, options.categorical)
    roles = _resolve_roles(parser, options)
    roles = _declare_group_codes(parser, roles)
    for name in (roles.outcome, roles.treatment, roles.event, roles.id, roles.cluster, roles.weights, roles.propensity):
        if isinstance(name, str):
            parser.check_readable(name)
    errors = list[AmbiguousColumnError]()
    with _suggest_skipped_rows(parser, roles):
        value_labels = table.value_labels.get(roles.treatment, {})
        treatment = encode_treatment(parser.get_cells(roles.treatment), value_labels, options.treated, options.control)
        outcomes = _parse_outcomes(parser, roles, options.outcome_level, errors)
        columns, excluded = _parse_columns(parser, roles, errors)
        columns = {name: outcome.column for name, outcome in outcomes.items()} | columns
        for name, column in columns.items():
            if name in (roles.outcome, *roles.candidate_features) and not parser.is_declared_valid(name):
                with collect_errors(errors):
                    _check_scale(column, treatment, table.value_labels.get(name, {}))
        if errors:
            raise InputError("; ".join(_format_ambiguity(error, parser, roles, excluded) for error in errors))

    cohort = Cohort(columns[roles.outcome].values, treatment, pd.DataFrame(), excluded, options.features is not None)
    cohort.positive_labels = {name: label for name, (_, label) in outcomes.items() if label is not None}
    cohort.skipped_row_count, cohort.value_labels = len(table.skipped_rows), table.value_labels
    _add_event(cohort, parser, roles, columns, options)
    if not cohort.has_outcome.any():
        raise InputError(f"no row has both an outcome ({roles.outcome!r}) and a treatment ({roles.treatment!r})")
    _add_features(cohort, parser, roles, columns)
    cohort.units = {name: column.unit for name, column in columns.items() if column.unit and name not in excluded}
    _add_design_columns(cohort, parser, roles, columns)
    if roles.cluster is None and not options.independent:
        _reject_dependent_rows(cohort, table, roles)
    used_names = [*columns, roles.treatment, *filter(None, [roles.cluster])]
    cohort.unmatched_codes = parser.list_unmatched_codes(used_names)
    return cohort


def _resolve_roles(parser: TableParser, options: ColumnOptions) -> _ColumnRoles:
    """Resolve the column names in `options`, and raise if a column has conflicting roles."""
    outcome, treatment = parser.resolve_name(options.outcome), parser.resolve_name(options.treatment)
    event, identifier, cluster, weights = (
        None if name is None else parser.resolve_name(name)
        for name in (options.event, options.id, options.cluster, options.weights)
    )
    propensity = None if options.propensity is None else _resolve_propensity(options.propensity, parser)
    features, excluded, subgroups = (
        list(dict.fromkeys(map(parser.resolve_name, names)))
        for names in (options.features or (), options.exclude, options.subgroups)
    )
    if cluster and options.independent:
        raise InputError("give --cluster or --independent, not both")
    if event and options.uncensored:
        raise InputError("give --event or --uncensored, not both")
    if options.horizon is not None and not event:
        raise InputError("--horizon needs --event, the column that marks which times are events")

    option_by_column: dict[object, str] = {}
    exclusive = {"--outcome": outcome, "--treatment": treatment, "--weights": weights, "--propensity": propensity}
    exclusive |= {"--event": event, "--cluster": cluster, "--id": None if identifier == cluster else identifier}
    for option, name in [*exclusive.items(), *(("--features", name) for name in features)]:
        if name is not None and option_by_column.setdefault(name, option) != option:
            raise InputError(f"{option_by_column[name]} and {option} must name different columns; got {name!r} twice")
    for option, names in (("--exclude", excluded), ("--subgroups", subgroups), ("--categorical", parser.categorical)):
        if outcome in names:
            raise InputError(f"{option} cannot name the outcome {outcome!r}")
        if treatment in names and option != "--categorical":
            raise InputError(f"{option} cannot name the treatment {treatment!r}")

    unassigned = [name for name in parser.column_names if name not in option_by_column]
    candidates = [name for name in (unassigned if options.features is None else features) if name not in excluded]
    declared = {*features, *parser.categorical, *subgroups} - {identifier}
    return _ColumnRoles(
        outcome, treatment, event, identifier, cluster, weights, propensity, subgroups, candidates, declared, excluded
    )


def _resolve_propensity(argument: str, parser: TableParser) -> str | float:
    """Return the argument of --propensity as a column name or a constant probability."""
    try:
        probability = float(argument.replace(",", "."))
    except ValueError:
        return parser.resolve_name(argument)
    if argument in parser.column_names:
        return argument
    if not 0 < probability < 1:
        raise InputError(f"--propensity must be above 0 and below 1; got {argument}")
    return probability


def _declare_group_codes(parser: TableParser, roles: _ColumnRoles) -> _ColumnRoles:
    """Declare the features that identify groups, such as sites, and make them categorical if they are numbered."""
    names = {
        name
        for name in roles.candidate_features
        if identifiers.is_group_code(parser.table.cells[name], is_declared=name in roles.declared_features)
    }
    for name in names:
        if normalize_cells(parser.get_cells(name)).dropna().str.fullmatch(r"-?[\d.]+").mean() > 0.5:
            parser.categorical.add(name)
    return roles._replace(declared_features=roles.declared_features | names)


@contextmanager
def _suggest_skipped_rows(parser: TableParser, roles: _ColumnRoles) -> Iterator[None]:
    """Add --skip-rows to the message of an `InputError` if some rows do not look like data."""
    try:
        yield
    except InputError as error:
        if rows := find_annotation_rows(parser.get_cells(roles.outcome), parser.get_cells(roles.treatment)):
            flag = format_skip_flag([*parser.table.skipped_rows, *rows])
            problem = f"row {rows[0]} looks like a heading, a note or a total"
            raise InputError(f"{problem}: give {flag}; if it is data, {error}") from None
        raise


def _parse_outcomes(
    parser: TableParser, roles: _ColumnRoles, level: str | None, errors: list[AmbiguousColumnError]
) -> dict[str, Outcome]:
    """Return the outcome and any event indicator by name. With an event indicator, `level` refers to that."""
    outcomes = {}
    with collect_errors(errors):
        if roles.event:
            outcomes[roles.event] = parse_event(parser, roles.event, level)
            outcomes[roles.outcome] = Outcome(parse_numeric(parser, roles.outcome, "the outcome"))
        else:
            outcomes[roles.outcome] = parse_outcome(parser, roles.outcome, level)
    return outcomes


def _parse_columns(
    parser: TableParser, roles: _ColumnRoles, errors: list[AmbiguousColumnError]
) -> tuple[dict[str, Column], dict[str, str]]:
    """Return the parsed design, feature and subgroup columns, and the reason for each excluded column."""
    columns, excluded = {}, dict.fromkeys(roles.excluded, "excluded")
    for name in (roles.weights, roles.propensity):
        if isinstance(name, str):
            with collect_errors(errors):
                columns[name] = parse_numeric(parser, name, "the column")
    for name in dict.fromkeys(roles.candidate_features + roles.subgroups):
        if name not in roles.declared_features and identifiers.is_identifier(parser.table.cells[name]):
            excluded[name] = "an identifier"
            continue
        with collect_errors(errors):
            columns[name] = parser.parse_feature(name)
            if name not in roles.declared_features and not columns[name].unit:
                identifiers.reject_undeclared_identifier(columns[name].values)
    return columns, excluded


def _check_scale(column: Column, treatment: Treatment, value_labels: dict[object, str]) -> None:
    """Raise if the compared arms have an unlabeled code in a numeric column. The parser checks the labeled ones."""
    if column.kind == "numbers":
        values = column.values[treatment.indicator.notna()]
        reject_off_scale_codes(values.mask(values.isin(list(value_labels))))


def _add_event(
    cohort: Cohort, parser: TableParser, roles: _ColumnRoles, columns: dict[str, Column], options: ColumnOptions
) -> None:
    """Set the event indicator and the horizon of `cohort`, or raise if the outcome seems to need them."""
    if roles.event is None:
        if not options.uncensored:
            other_names = [name for name in parser.column_names if name not in (roles.outcome, roles.treatment)]
            reject_undeclared_censoring(parser, cohort.outcome, other_names)
        return
    cohort.event, cohort.horizon = columns[roles.event].values, options.horizon
    if (is_negative := (cohort.outcome < 0) & cohort.has_outcome).any():
        row = is_negative.idxmax()
        raise InputError(f"column {roles.outcome!r}, row {row}: a time must be 0 or more; got {cohort.outcome[row]:g}")
    if options.horizon is None:
        reached_time = cohort.outcome.groupby(cohort.treatment.indicator).quantile(0.75).min()
        raise InputError(
            f"--event needs --horizon, the time up to which survival is compared, in the unit of {roles.outcome!r}; "
            f"a quarter of each arm is followed until {reached_time:.6g} or longer"
        )


def _add_features(cohort: Cohort, parser: TableParser, roles: _ColumnRoles, columns: dict[str, Column]) -> None:
    """Set the features of `cohort`, without the constant ones. Raise if a column is unexpectedly empty."""
    excluded, has_outcome, empty_names = cohort.excluded_columns, cohort.has_outcome, []
    for name in dict.fromkeys(roles.candidate_features + roles.subgroups):
        if name not in columns:
            continue
        values = columns[name].values[has_outcome]
        if not values.count():
            is_named = cohort.has_explicit_features or name in roles.subgroups
            if is_named or columns[name].values[cohort.is_in_compared_arm].count():
                empty_names.append(name)
            excluded[name] = "empty"
        elif name not in excluded and values.notna().all() and (values == values.iloc[0]).all():
            excluded[name] = "the same in every row"
    if empty_names:
        raise InputError(_describe_empty_columns(empty_names, columns[empty_names[0]].values, parser.table, roles))
    feature_names = [name for name in roles.candidate_features if name not in excluded]
    cohort.features = pd.DataFrame({name: columns[name].values for name in feature_names})
    if cohort.features.empty:
        raise InputError("no feature remains: at least one column must be neither constant nor an identifier")


def _describe_empty_columns(names: list[str], first_column: pd.Series, table: Table, roles: _ColumnRoles) -> str:
    """Return the message about the columns `names`, which have no value in any row with an outcome."""
    advice = (
        "omit it from --subgroups" if names[0] in roles.subgroups else f"give {format_list_flag('--exclude', names)}"
    )
    if not first_column.count():
        return f"column {names[0]!r} is empty: fill it, or {advice}"
    problem = (
        f"column {names[0]!r} is empty in every row that has an outcome, but has values in other rows, "
        f"such as row {first_column.first_valid_index()}"
    )
    for name, cells in table.cells.items():
        if len(identifiers.find_repeated_identifier(cells, is_declared=name == roles.id)):
            problem += f"; since {name!r} repeats, the file seems to have a row for each visit"
            break
    return f"{problem}: reshape the file to one row for each person, or {advice}"


def _reject_dependent_rows(cohort: Cohort, table: Table, roles: _ColumnRoles) -> None:
    """Raise if rows are duplicated, belong to the same person, or were assigned by cluster."""
    cells, is_included = table.cells, cohort.is_included
    for name in cells:
        if name not in {*roles.declared_features, roles.outcome, roles.treatment}:
            identifiers.reject_repeated_identifier(cells[name][is_included], is_declared=name == roles.id)
    used_names = {*cohort.features, roles.outcome, roles.treatment}
    row_labels = [
        name
        for name in cells
        if name not in used_names and (name == roles.id or identifiers.is_identifier(cells[name]))
    ]
    reject_duplicate_rows(cells.drop(columns=row_labels)[cohort.has_outcome], roles.outcome, roles.treatment)
    identifiers.reject_clustered_assignment(cohort.features[is_included], cohort.treatment.indicator[is_included])


def _format_ambiguity(
    error: AmbiguousColumnError, parser: TableParser, roles: _ColumnRoles, excluded: dict[str, str]
) -> str:
    """Return the message of `error`, followed by the flags that would resolve it for the column's role."""
    flags = [parser.format_missing_flag(error), *error.flags] if error.codes else list(error.flags)
    features = [name for name in roles.candidate_features if name not in excluded]
    if "--features" in flags:
        listed_features = features if len(features) <= _MAX_LISTED_FEATURES else [error.column, "..."]
        flags[flags.index("--features")] = format_list_flag("--features", listed_features)
    if error.column not in features + roles.subgroups:
        flags = [flag for flag in flags if not flag.startswith("--categorical")]
    elif error.column not in roles.subgroups:
        flags.append(format_list_flag("--exclude", [error.column]))
    return f"{error}: give {' or '.join(flags)} or clean the column" if flags else f"{error}: clean the column"


def _add_design_columns(cohort: Cohort, parser: TableParser, roles: _ColumnRoles, columns: dict[str, Column]) -> None:
    """Validate and set the identifiers, clusters, weights, propensity and subgroups of `cohort`."""
    if roles.id:
        cohort.ids = parser.parse_identifiers(roles.id)
    if roles.cluster:
        cohort.clusters = parser.parse_clusters(roles.cluster)
    if roles.weights:
        cohort.weights = columns[roles.weights].values
    if isinstance(roles.propensity, str):
        cohort.propensity = columns[roles.propensity].values
    elif roles.propensity:
        cohort.propensity = pd.Series(roles.propensity, cohort.outcome.index)

    is_included = cohort.is_included
    if cohort.clusters is not None:
        encode_clusters(f"--cluster: column {roles.cluster!r}", cohort.clusters[is_included])
    if cohort.weights is not None:
        treatment = cohort.treatment.indicator[is_included].to_numpy()
        validate_weights(f"--weights: column {roles.weights!r}", cohort.weights[is_included], treatment)
    if cohort.propensity is not None:
        validate_propensity(f"--propensity: column {roles.propensity!r}", cohort.propensity[is_included])
    if roles.subgroups:
        for name in roles.subgroups:
            if (level_count := len(factorize_cells(columns[name].values[is_included])[1])) > _MAX_SUBGROUP_COUNT:
                raise InputError(
                    f"--subgroups: column {name!r} must have at most {_MAX_SUBGROUP_COUNT} distinct values; "
                    f"got {level_count:,}: add a column that bins them"
                )
        cohort.subgroups = pd.DataFrame({name: to_ordered_categories(columns[name].values) for name in roles.subgroups})
