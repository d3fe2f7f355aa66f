"""The format: a tag and the stored names of each record and step, as in docs/model-fields.md.

Names stand between spaces. `stored=python` is a field that the code calls something else. Tags
and stored names change only with a new format, and a migration in `_migrations.py`.
"""

from typing import NamedTuple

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
from leanmargin._fit.online import OnlineState, RunningMoments
from leanmargin._model.adapter import (
    Adapter,
    Whitening,
)
from leanmargin._model.bank import WindowFeature
from leanmargin._model.baseline import Baseline
from leanmargin._model.curved_projection import CurvedProjection
from leanmargin._model.curves import Curves
from leanmargin._model.deployment import ColumnSummary, Deployment
from leanmargin._model.encoding import Encoding, Feature, Input
from leanmargin._model.events import MAX_EVIDENCE, Events
from leanmargin._model.filters import FilterLayer, FilterShape
from leanmargin._model.guard import OutlierDetector
from leanmargin._model.head import Head
from leanmargin._model.inputs import Levels
from leanmargin._model.intervals import ErrorQuantiles, Interval, Spread
from leanmargin._model.kernels import Gaussian, Laplacian, Polynomial
from leanmargin._model.mixture import Mixture
from leanmargin._model.packed import QuantisedPrototypes
from leanmargin._model.predictor import Predictor
from leanmargin._model.rescaling import Exponential, UnitLength
from leanmargin._model.scoring import Affine, KernelSum
from leanmargin._model.softmax_centres import SoftmaxCentres
from leanmargin._model.spectrogram import Spectrogram
from leanmargin._model.window import Channel, Window
from leanmargin.storage import _rules as rules
from leanmargin.storage._rules import Rule, shaped
from leanmargin.storage._scikit import SCIKIT_STEPS, StepFormat, assigned
from leanmargin.tables._encoder import TableEncoder


class RecordFormat(NamedTuple):
    """A frozen dataclass, with what it must satisfy beyond the types of its fields."""

    kind: type
    fields: str
    rule: Rule = lambda record: True


def python_names(declared: str) -> dict[str, str]:
    """Map each stored name to the code's."""
    return {name.split("=")[0]: name.split("=")[-1] for name in declared.split()}


_WIDTHS = shaped(lambda kernel: (kernel.gamma >= 0).all(), gamma="n")

RECORDS = {
    "predictor": RecordFormat(
        Predictor,
        "stages head detector=guard detector_stage=guard_at deployment adapter events",
        rules.may_have_events,
    ),
    "events": RecordFormat(
        Events,
        "background trigger most_lead threshold quiet",
        lambda stage: all(0 <= field <= MAX_EVIDENCE for field in vars(stage).values()),
    ),
    "head": RecordFormat(Head, "output classes threshold=cut slopes", rules.is_head),
    "deployment": RecordFormat(
        Deployment,
        "chip precision input_scale max_bytes max_ram clock columns",
        lambda plan: min(*(plan.input_scale or ()), plan.clock or 1, 1) > 0,
    ),
    "column_summary": RecordFormat(
        ColumnSummary, "mean deviation lowest step", lambda own: min(own.deviation, own.step) >= 0
    ),
    "window": RecordFormat(
        Window, "channels features length hop rate smooth spectrogram filters", rules.is_window
    ),
    "filter_layer": RecordFormat(
        FilterLayer,
        "shape weights gains shift biases",
        shaped(rules.is_filter_layer, weights="fki", gains="f", biases="f"),
    ),
    "filter_shape": RecordFormat(FilterShape, "n_filters taps stride pool parts is_depthwise"),
    "spectrogram": RecordFormat(
        Spectrogram, "name scale rate size step skip edges", rules.is_spectrogram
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
    "piecewise_linear": RecordFormat(Curves, "columns knots values", rules.are_curves),
    "affine": RecordFormat(Affine, "weights intercept", shaped(weights="pn", intercept="p")),
    "curved_projection": RecordFormat(
        CurvedProjection,
        "weights intercept columns knots values",
        shaped(rules.is_curved_projection, weights="dn", intercept="d", columns="c"),
    ),
    "unit_length": RecordFormat(UnitLength, "norm"),
    "exponential": RecordFormat(Exponential, "offset"),
    "kernel_sum": RecordFormat(
        KernelSum,
        "weights intercept kernel vectors",
        shaped(rules.is_kernel_sum, weights="pb", intercept="p", vectors="bn"),
    ),
    "rbf_kernel": RecordFormat(Gaussian, "gamma", _WIDTHS),
    "laplacian_kernel": RecordFormat(Laplacian, "gamma", _WIDTHS),
    "polynomial_kernel": RecordFormat(Polynomial, "gamma degree coef0", _WIDTHS),
    "prototypes": RecordFormat(
        Mixture,
        "vectors log_weights class_indices=owners gamma",
        shaped(rules.is_mixture, vectors="bn", log_weights="b", owners="b", gamma="n"),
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
            lambda stage: rules.has_owners(stage) and stage.unit > 0 and stage.drop >= 0,
            **dict.fromkeys(["columns", "shifts", "origins", "curved"], "n"),
            **{"offsets": "d", "vectors": "bd", "biases": "b", "owners": "b"},
        ),
    ),
    "outlier_detector": RecordFormat(
        OutlierDetector,
        "columns vectors gamma floors threshold=limit second_weight=runner_up steps unit",
        shaped(rules.is_guard, columns="n", vectors="bn", gamma="n", floors="n"),
    ),
    "adapter": RecordFormat(
        Adapter,
        "whitening class_means new_weight room counts examples",
        shaped(rules.is_adapter, class_means="kd", counts="s", examples="sed"),
    ),
    "whitening": RecordFormat(
        Whitening,
        "columns origins gains weights shift offsets",
        shaped(rules.is_whitening, columns="d", origins="d", gains="d", weights="w", offsets="d"),
    ),
    "baseline": RecordFormat(
        Baseline,
        "rate room count mean rank largest least_limit",
        shaped(rules.is_baseline, mean="m", largest="k"),
    ),
    "interval": RecordFormat(
        Interval, "spread share_below widths", lambda interval: 0 < interval.share_below < 1
    ),
    "spread": RecordFormat(
        Spread,
        "columns lows highs weights",
        shaped(rules.is_spread, columns="t", lows="t", highs="t", weights="t"),
    ),
    "error_quantiles": RecordFormat(
        ErrorQuantiles, "coverages sizes", shaped(rules.are_quantiles, coverages="k", sizes="k")
    ),
    "online_state": RecordFormat(
        OnlineState,
        "rows labels moments gamma weights intercept multipliers slope_losses",
        shaped(
            rules.is_online_state,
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
