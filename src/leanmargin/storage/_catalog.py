"""The format: a tag and the stored names of each record and step, as in docs/model-fields.md.

Names stand between spaces. `stored=python` is a field that the code calls something else. Tags
and stored names change only with a new format, and a migration in `_migrations.py`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._data.columns import CategoryColumn, NumberColumn
from leanmargin._estimators.auto import AutoMCMClassifier, AutoMCMRegressor
from leanmargin._estimators.classifier import MCMClassifier
from leanmargin._estimators.events import EventClassifier
from leanmargin._estimators.forecaster import MCMForecaster
from leanmargin._estimators.least_squares import LeastSquaresMCMClassifier
from leanmargin._estimators.novelty import MCMNoveltyDetector
from leanmargin._estimators.online import OnlineMCMClassifier
from leanmargin._estimators.regressor import MCMRegressor
from leanmargin._estimators.selector import MCMFeatureSelector
from leanmargin._estimators.streams import StreamClassifier, StreamNoveltyDetector, StreamRegressor
from leanmargin._estimators.window_features import WindowFeatures
from leanmargin._fit.online import SLOPES, OnlineState, RunningMoments
from leanmargin._model.adapter import (
    KEPT_EXAMPLES,
    MAX_COORDINATES,
    TAUGHT_WEIGHT,
    Adapter,
    Whitening,
)
from leanmargin._model.bank import BANDS, MAX_ZONE, PARTS, Kind, WindowFeature
from leanmargin._model.baseline import FULL_COUNT, KEPT, RANK_UNIT, Baseline
from leanmargin._model.curved_projection import CurvedProjection
from leanmargin._model.curves import Curves
from leanmargin._model.deployment import ColumnSummary, Deployment
from leanmargin._model.encoding import Encoding, Feature, Input
from leanmargin._model.events import MAX_EVIDENCE, Events
from leanmargin._model.filters import FilterLayer, FilterShape, can_stream
from leanmargin._model.guard import OutlierDetector
from leanmargin._model.head import Head, Output
from leanmargin._model.inputs import Levels
from leanmargin._model.intervals import ErrorQuantiles, Interval, Spread
from leanmargin._model.kernels import Gaussian, Laplacian, Polynomial
from leanmargin._model.mixture import Mixture
from leanmargin._model.packed import QuantisedPrototypes
from leanmargin._model.predictor import Predictor
from leanmargin._model.rescaling import Exponential, UnitLength
from leanmargin._model.scoring import Affine, KernelSum
from leanmargin._model.softmax_centres import SoftmaxCentres
from leanmargin._model.spectrogram import FRAME_SIZES, Spectrogram
from leanmargin._model.window import Channel, Window
from leanmargin.storage._scikit import SCIKIT_STEPS, StepFormat, assigned
from leanmargin.tables._encoder import TableEncoder

Rule: TypeAlias = Callable[[Any], Any]


class RecordFormat(NamedTuple):
    """A frozen dataclass, with what it must satisfy beyond the types of its fields."""

    kind: type
    fields: str
    rule: Rule = lambda record: True


def python_names(declared: str) -> dict[str, str]:
    """Map each stored name to the code's."""
    return {name.split("=")[0]: name.split("=")[-1] for name in declared.split()}


def shaped(also: Rule = lambda record: True, **axes: str) -> Rule:
    """Return the rule that arrays have one axis for each letter, and a letter has one length.

    NumPy would broadcast many wrong shapes into wrong scores without a word.
    """

    def rule(record: Any) -> bool:
        lengths: dict[str, int] = {}
        for name, letters in axes.items():
            shape = np.shape(getattr(record, name))
            if shape != tuple(map(lengths.setdefault, letters, shape)) or len(shape) < len(letters):
                return False
        return bool(also(record))

    return rule


def _is_kernel_sum(stage: KernelSum) -> bool:
    return bool(stage.kernel.gamma.shape == stage.vectors.shape[1:])


def _has_owners(stage: Mixture | QuantisedPrototypes) -> bool:
    return bool(stage.owners[0] == 0 and {0, *np.diff(stage.owners)} == {0, 1})


def _is_mixture(stage: Mixture) -> bool:
    return _has_owners(stage) and bool((stage.gamma >= 0).all())


def _are_curves(stage: Curves | CurvedProjection) -> bool:
    return all(
        len(knots) == len(values) > 1 and (np.diff(knots) > 0).all() and column >= 0
        for column, knots, values in zip(stage.columns, stage.knots, stage.values, strict=True)
    )


def _is_curved_projection(stage: CurvedProjection) -> bool:
    n_outputs, n_features = stage.weights.shape
    return (
        _are_curves(stage)
        and bool((np.diff([*stage.columns, n_features]) > 0).all())
        and all(
            knots.ndim == 1 and values.shape[1:] == (n_outputs,)
            for knots, values in zip(stage.knots, stage.values, strict=True)
        )
    )


def _may_have_events(predictor: Predictor) -> bool:
    events, window, last = predictor.events, predictor.window, predictor.stages[-1]
    if events is None:
        return True
    if not (window and window.length and isinstance(last, QuantisedPrototypes)):
        return False
    return events.background < last.n_classes and events.threshold > 0 and 0 < events.quiet < 2**16


def _is_head(head: Head) -> bool:
    is_rising = head.slopes is None or (head.slopes.shape == (2,) and (head.slopes > 0).all())
    is_plain = head.output in (Output.VALUE, Output.NOVELTY)
    return bool(is_rising) and (head.classes is not None or is_plain)


def _is_guard(guard: OutlierDetector) -> bool:
    steps = guard.gamma if guard.steps is None else guard.steps
    is_positive = steps.shape == guard.gamma.shape and min(guard.gamma.min(), steps.min()) > 0
    return bool(is_positive and guard.columns.min() >= 0 and guard.runner_up in (0, 0.25))


def _is_window(stage: Window) -> bool:
    count, kinds = len(stage.channels), [list(Kind).index(f.kind) for f in stage.features]
    details = {Kind.CORRELATION: count, Kind.PART: PARTS, Kind.BAND: len(BANDS)}
    details |= {Kind.MEAN: MAX_ZONE + 1, Kind.FILTER: len(kinds)}
    return (
        all(
            0 <= f.channel < count and 0 <= f.detail < details.get(f.kind, 1)
            for f in stage.features
        )
        and kinds == sorted(kinds)
        and (stage.spectrogram is None or len(stage.spectrogram.edges) == count + 2)
        and min(stage.hop, stage.smooth, stage.length or 1, stage.rate or 1) > 0
        and _has_its_filters(stage)
    )


def _has_its_filters(stage: Window) -> bool:
    shapes = [layer.shape for layer in stage.filters]
    widths = [len(stage.channels), *(shape.n_filters for shape in shapes)]
    return (
        (not shapes or can_stream(shapes, widths[0], stage.length or 0, stage.hop))
        and all(
            layer.weights.shape == layer.shape.weights_shape(width)
            for layer, width in zip(stage.filters, widths, strict=False)
        )
        and len(stage.features) == len(stage.feature_names)
    )


def _is_filter_layer(layer: FilterLayer) -> bool:
    ranges = (layer.weights, -8, 7), (layer.gains, 0, 255), (layer.biases, -(2**15), 2**15 - 1)
    return 0 <= layer.shift < 32 and all(
        values.dtype.kind == "i" and low <= values.min() and values.max() <= high
        for values, low, high in ranges
    )


def _is_spectrogram(stage: Spectrogram) -> bool:
    widths = np.diff([0, *stage.edges])
    return bool(
        stage.size in FRAME_SIZES
        and 0 <= stage.skip < stage.step <= stage.size
        and min(stage.scale, stage.rate) > 0
        and len(widths) > 2
        and 0 < widths.min() <= widths.max() <= 256
        and stage.edges[-1] <= stage.size // 2
    )


def _is_within(values: Array, most: int) -> bool:
    return values.dtype.kind == "i" and bool(((values >= 0) & (values <= most)).all())


def _is_whitening(whitening: Whitening) -> bool:
    width = len(whitening.columns)
    return (
        0 < width <= MAX_COORDINATES
        and len(whitening.weights) == width * (width + 1) // 2
        and 0 <= whitening.shift <= 30
        and _is_within(whitening.columns, 2**31)
        and _is_within(np.abs(whitening.weights), 127)
        and _is_within(np.abs(whitening.offsets), 2**30)
    )


def _is_adapter(adapter: Adapter) -> bool:
    return (
        adapter.examples.shape[1:] == (KEPT_EXAMPLES, len(adapter.whitening.columns))
        and 0 < adapter.new_weight <= TAUGHT_WEIGHT
        and (adapter.room or 0) >= 0
        and _is_within(adapter.counts, KEPT_EXAMPLES)
        and all(_is_within(own, 255) for own in (adapter.class_means, adapter.examples))
    )


def _is_baseline(baseline: Baseline) -> bool:
    return (
        0 < baseline.rate < 1
        and 0 <= baseline.count <= FULL_COUNT
        and 0 <= baseline.rank < KEPT // 2 * RANK_UNIT
        and len(baseline.largest) == KEPT
        and _is_within(baseline.largest, 2**31 - 1)
        and baseline.mean.dtype.kind == "i"
    )


def _are_quantiles(errors: ErrorQuantiles) -> bool:
    is_rising = (np.diff([0, *errors.coverages, 1]) > 0).all()
    return bool(len(errors.sizes) and is_rising and (np.diff([0, *errors.sizes]) >= 0).all())


def _is_spread(spread: Spread) -> bool:
    return bool((spread.columns >= 0).all() and (spread.lows < spread.highs).all())


def _is_online_state(state: OnlineState) -> bool:
    has_indices = state.labels.dtype.kind == "i" and state.labels.min() >= 0
    fits = state.moments.means.shape == state.gamma.shape and len(state.slope_losses) == len(SLOPES)
    return bool(has_indices and fits and (state.gamma >= 0).all())


_WIDTHS = shaped(lambda kernel: (kernel.gamma >= 0).all(), gamma="n")

RECORDS = {
    "predictor": RecordFormat(
        Predictor,
        "stages head detector=guard detector_stage=guard_at deployment adapter events",
        _may_have_events,
    ),
    "events": RecordFormat(
        Events,
        "background trigger most_lead threshold quiet",
        lambda stage: all(0 <= field <= MAX_EVIDENCE for field in vars(stage).values()),
    ),
    "head": RecordFormat(Head, "output classes threshold=cut slopes", _is_head),
    "deployment": RecordFormat(
        Deployment,
        "chip precision input_scale max_bytes max_ram clock columns",
        lambda plan: min(*(plan.input_scale or ()), plan.clock or 1, 1) > 0,
    ),
    "column_summary": RecordFormat(
        ColumnSummary, "mean deviation lowest step", lambda own: min(own.deviation, own.step) >= 0
    ),
    "window": RecordFormat(
        Window, "channels features length hop rate smooth spectrogram filters", _is_window
    ),
    "filter_layer": RecordFormat(
        FilterLayer,
        "shape weights gains shift biases",
        shaped(_is_filter_layer, weights="fki", gains="f", biases="f"),
    ),
    "filter_shape": RecordFormat(FilterShape, "n_filters taps stride pool parts is_depthwise"),
    "spectrogram": RecordFormat(
        Spectrogram, "name scale rate size step skip edges", _is_spectrogram
    ),
    "channel": RecordFormat(
        Channel,
        "name scale zero_point=origin shift",
        lambda channel: channel.scale > 0 and abs(channel.shift) < 128,
    ),
    "window_feature": RecordFormat(WindowFeature, "kind channel detail"),
    "encoding": RecordFormat(Encoding, "inputs features missing_value=marker"),
    "input": RecordFormat(Input, "name is_date categories"),
    "feature": RecordFormat(
        Feature,
        "column reading code center factor fill low high is_scaled",
        lambda feature: feature.column >= 0 and feature.low <= feature.high,
    ),
    "number_column": RecordFormat(
        NumberColumn, "name kind fill center scale flags_gaps", lambda column: column.scale > 0
    ),
    "category_column": RecordFormat(
        CategoryColumn, "name categories baseline ignore_case kind commonest flags_unseen"
    ),
    "exact_categories": RecordFormat(Levels, "categories=cells"),
    "piecewise_linear": RecordFormat(Curves, "columns knots values", _are_curves),
    "affine": RecordFormat(Affine, "weights intercept", shaped(weights="pn", intercept="p")),
    "curved_projection": RecordFormat(
        CurvedProjection,
        "weights intercept columns knots values",
        shaped(_is_curved_projection, weights="dn", intercept="d", columns="c"),
    ),
    "unit_length": RecordFormat(UnitLength, "norm"),
    "exponential": RecordFormat(Exponential, "offset"),
    "kernel_sum": RecordFormat(
        KernelSum,
        "weights intercept kernel vectors",
        shaped(_is_kernel_sum, weights="pb", intercept="p", vectors="bn"),
    ),
    "rbf_kernel": RecordFormat(Gaussian, "gamma", _WIDTHS),
    "laplacian_kernel": RecordFormat(Laplacian, "gamma", _WIDTHS),
    "polynomial_kernel": RecordFormat(Polynomial, "gamma degree coef0", _WIDTHS),
    "prototypes": RecordFormat(
        Mixture,
        "vectors log_weights class_indices=owners gamma",
        shaped(_is_mixture, vectors="bn", log_weights="b", owners="b", gamma="n"),
    ),
    "softmax_centres": RecordFormat(
        SoftmaxCentres,
        "vectors log_weights values",
        shaped(lambda stage: stage.values.size, vectors="bd", log_weights="b", values="pb"),
    ),
    "quantised_prototypes": RecordFormat(
        QuantisedPrototypes,
        "columns input_shifts=shifts zero_points=origins is_logarithmic=curved weights "
        "output_shift=drop offsets vectors biases class_indices=owners softness unit "
        "fills_missing=takes_missing",
        shaped(
            lambda stage: _has_owners(stage) and stage.unit > 0 and stage.drop >= 0,
            **dict.fromkeys(["columns", "shifts", "origins", "curved"], "n"),
            **{"offsets": "d", "vectors": "bd", "biases": "b", "owners": "b"},
        ),
    ),
    "outlier_detector": RecordFormat(
        OutlierDetector,
        "columns vectors gamma floors threshold=limit second_weight=runner_up steps unit",
        shaped(_is_guard, columns="n", vectors="bn", gamma="n", floors="n"),
    ),
    "adapter": RecordFormat(
        Adapter,
        "whitening class_means new_weight room counts examples",
        shaped(_is_adapter, class_means="kd", counts="s", examples="sed"),
    ),
    "whitening": RecordFormat(
        Whitening,
        "columns origins gains weights shift offsets",
        shaped(_is_whitening, columns="d", origins="d", gains="d", weights="w", offsets="d"),
    ),
    "baseline": RecordFormat(
        Baseline,
        "rate room count mean rank largest least_limit",
        shaped(_is_baseline, mean="m", largest="k"),
    ),
    "interval": RecordFormat(
        Interval, "spread share_below widths", lambda interval: 0 < interval.share_below < 1
    ),
    "spread": RecordFormat(
        Spread,
        "columns lows highs weights",
        shaped(_is_spread, columns="t", lows="t", highs="t", weights="t"),
    ),
    "error_quantiles": RecordFormat(
        ErrorQuantiles, "coverages sizes", shaped(_are_quantiles, coverages="k", sizes="k")
    ),
    "online_state": RecordFormat(
        OnlineState,
        "rows labels moments gamma weights intercept multipliers slope_losses",
        shaped(
            _is_online_state,
            **{"rows": "mn", "labels": "m", "gamma": "n", "slope_losses": "s"},
            **{"weights": "pm", "intercept": "p", "multipliers": "pm"},
        ),
    ),
    "running_moments": RecordFormat(
        RunningMoments,
        "count means variances",
        shaped(lambda past: past.count > 0 and past.variances.min() >= 0, means="n", variances="n"),
    ),
}

OPTIONAL_FIELDS = {"adapter", "events"}  # null if absent, as in the files of earlier releases
INPUT_COLUMNS = "n_features_in_ feature_names_in_"  # any step may hold these
_DEVICE = "max_bytes max_ram chip precision input_scale reserved_bytes"
_KERNEL = "kernel gamma n_vectors degree coef0 C alpha membership random_state " + _DEVICE
_SOLVER = "solver tol max_iter h_weight row_details verbose"
_AUTOMATIC = (
    f"n_vectors owned projection curves noise max_time membership random_state verbose {_DEVICE}"
)
_WINDOW = "features channels hop rate smooth"
_VECTORS = "n_vectors_ vectors_ support_ vector_weights_ intercept_ gamma_ feature_importances_"
_MACHINE = f"{_VECTORS} alpha_ coef_ deployment_"
_PROGRAM = "h_ objective_ gap_ n_iter_ converged_ size_curve_"
_CLASSES = "classes_ multilabel_ probability_slopes_ balance_ multi_class_ scale_ offset_"

STEPS = SCIKIT_STEPS | {
    "auto_mcm_classifier": StepFormat(
        AutoMCMClassifier,
        f"{_AUTOMATIC} class_weight unknown adaptable",
        f"predictor_ form_ alpha_ {_VECTORS} {_PROGRAM} {_CLASSES}",
    ),
    "auto_mcm_regressor": StepFormat(
        AutoMCMRegressor,
        _AUTOMATIC,
        f"predictor_ form_ alpha_ {_VECTORS} {_PROGRAM} epsilon_ scale_ offset_ intervals_",
    ),
    "mcm_classifier": StepFormat(
        MCMClassifier,
        f"{_KERNEL} {_SOLVER} class_weight multi_class",
        f"{_MACHINE} {_PROGRAM} {_CLASSES}",
    ),
    "mcm_regressor": StepFormat(
        MCMRegressor, f"{_KERNEL} {_SOLVER} epsilon", f"{_MACHINE} {_PROGRAM} epsilon_ intervals_"
    ),
    "least_squares_mcm_classifier": StepFormat(
        LeastSquaresMCMClassifier, f"{_KERNEL} class_weight", f"{_MACHINE} {_CLASSES}"
    ),
    "online_mcm_classifier": StepFormat(
        OnlineMCMClassifier,
        "memory half_life C alpha gamma membership solver tol",
        "state_ classes_ n_samples_seen_ h_ objective_ gap_ n_iter_ converged_",
    ),
    "mcm_novelty_detector": StepFormat(
        MCMNoveltyDetector,
        f"false_alarms n_vectors adaptable {_DEVICE}",
        "predictor_ n_vectors_ vectors_ offset_",
    ),
    "stream_classifier": StepFormat(
        StreamClassifier,
        f"{_AUTOMATIC} {_WINDOW} clock any_orientation class_weight unknown adaptable",
        f"predictor_ form_ alpha_ {_VECTORS} {_PROGRAM} {_CLASSES}",
    ),
    "event_classifier": StepFormat(
        EventClassifier,
        f"{_AUTOMATIC} {_WINDOW} clock any_orientation class_weight unknown adaptable "
        "false_events window",
        f"predictor_ form_ alpha_ {_VECTORS} {_PROGRAM} {_CLASSES}",
    ),
    "stream_regressor": StepFormat(
        StreamRegressor,
        f"{_AUTOMATIC} {_WINDOW} clock any_orientation",
        f"predictor_ form_ alpha_ {_VECTORS} {_PROGRAM} epsilon_ intervals_",
    ),
    "stream_novelty_detector": StepFormat(
        StreamNoveltyDetector,
        f"false_alarms n_vectors adaptable {_DEVICE} {_WINDOW} clock any_orientation",
        "predictor_ n_vectors_ vectors_ offset_",
    ),
    "mcm_feature_selector": StepFormat(
        MCMFeatureSelector,
        "max_features C alpha membership class_weight",
        "alpha_ feature_importances_",
    ),
    "mcm_forecaster": StepFormat(
        MCMForecaster,
        "lags horizon half_life membership kernel C alpha n_vectors random_state",
        "regressor_ lags_ log_ difference_ autoregression_ history_ validation_error_ "
        "step_errors_ error_growth_ error_ratios_",
    ),
    "table_encoder": StepFormat(
        TableEncoder,
        "categorical ignore_case standardize not_missing flag_unseen",
        "columns_",
        rebuild=lambda step, fitted: assigned(step, {"columns_": list(fitted["columns_"])}),
    ),
    "window_features": StepFormat(
        WindowFeatures, f"{_WINDOW} input_scale max_bytes max_ram chip", "window_"
    ),
}
