"""Which families of models a fit searches, and which of their winners it takes."""

from dataclasses import replace

from leanmargin._fit.blend_stages import has_trend
from leanmargin._fit.clock import Clock
from leanmargin._fit.config import Config
from leanmargin._fit.programs import signed as programs
from leanmargin._fit.search.blend import BlendSpace
from leanmargin._fit.search.context import Architecture, Context
from leanmargin._fit.search.driver import Search, Trial
from leanmargin._fit.search.linear import LinearClassSpace
from leanmargin._fit.search.losses import ClassLoss
from leanmargin._fit.search.prototypes import PrototypeSpace
from leanmargin._fit.search.signed import SignedSpace
from leanmargin._fit.task import Task
from leanmargin._fit.tuning import TUNING


def may_have_prototypes(context: Context) -> bool:
    config, task = context.config, context.training.task
    has_classes = type(task) is Task
    has_enough = (config.most_vectors or task.n_classes) >= task.n_classes
    if config.owned and not has_classes:
        raise ValueError('Owned vectors need one class for each row. Leave owned at "auto".')
    if config.owned and not has_enough:
        raise ValueError(f"Each class owns a vector. Set n_vectors to {task.n_classes} or more.")
    return config.owned is not False and has_classes and has_enough


def may_blend(config: Config) -> bool:
    """Without a projection, an automatic regressor has the shared centres of `MCMRegressor`."""
    is_allowed = config.projection is not False or config.n_vectors == 0
    return config.is_automatic and config.is_regression and is_allowed


def best_search(context: Context, clock: Clock, may_own: bool) -> Search:
    """Return the finished search of the family that suits the rows best."""
    config = context.config
    if may_blend(config):
        return _blend_or_centres(context, clock)
    if config.projection is not False and context.is_flat:
        context.sample = context.sample.in_folds(1)  # axes that see the targets serve one fold
    if not may_own:
        return Search(SignedSpace.of(context, clock, shares_folds=config.is_automatic)).run()
    search = _prototypes_or_centres(context, clock)
    is_free = config.projection is None and not (config.most_vectors or config.curves)
    # With many rows for each feature, a vector for each class finds the linear model by itself.
    is_short = context.n_rows <= max(
        TUNING.small_rows, TUNING.rows_for_a_column * context.n_features
    )
    if is_free and is_short and not config.noise and clock.until(TUNING.searching_share) > 0:
        linear = Search(LinearClassSpace(context, clock)).run()
        # Among fewer rows than features, a trial gains more by chance than it keeps on new rows.
        least_lead = TUNING.flattered_lead if context.n_rows < context.n_features else 0
        if _lead(context, search.best, linear.best) < least_lead:
            return linear
    return search


def _blend_or_centres(context: Context, clock: Clock) -> Search:
    """On few rows of a smooth function of many columns, radial centres are the better."""
    config = context.config
    if context.axes_see_targets:
        context.sample = context.sample.in_folds(1)
    posed = Context(programs.posed(context.training, config), config, context.sample)
    blend = Search(BlendSpace(posed, clock)).run()
    if not _may_try_centres(posed, clock):
        return blend
    centres = _plain_centres(context, clock)
    size = min(TUNING.regression_probe_size, context.n_rows // TUNING.rows_for_a_centre)
    probe = centres.trial_of(Architecture(size, steps=TUNING.probe_steps))
    if probe.loss > TUNING.probe_error * blend.best.loss:
        return blend
    is_ahead = centres.run().best.loss < TUNING.least_error_ratio * blend.best.loss
    return centres if is_ahead else blend


def _may_try_centres(context: Context, clock: Clock) -> bool:
    config, n_rows = context.config, context.n_rows
    is_forced = config.n_vectors != "auto" or config.projection or config.curves or config.noise
    if is_forced or config.budget.is_limited or context.is_rotated:
        return False
    if clock.until(TUNING.searching_share) < TUNING.signed_seconds:
        return False
    if not 2 * TUNING.rows_for_a_centre <= n_rows <= TUNING.quick_signed_rows:
        return False
    # Held-out rows lie within the range, so they cannot show that radial centres stop at its end.
    return context.n_features <= TUNING.probed_columns and not has_trend(context.sample)


def _plain_centres(context: Context, clock: Clock) -> Search:
    plain = replace(context.config, projection=False, curves=False, noise=0.0)
    return Search(SignedSpace.of(Context(context.training, plain, context.sample), clock, True))


def _prototypes_or_centres(context: Context, clock: Clock) -> Search:
    """Return the search of prototypes, unless shared centres are as good."""
    config, prototypes = context.config, Search(PrototypeSpace(context, clock))
    if config.owned or config.projection or config.curves or config.noise:
        return prototypes.run()

    centres = _plain_centres(context, clock)
    if not _are_centres_promising(prototypes, centres):
        return prototypes.run()
    centres.run()
    if context.n_rows <= TUNING.small_rows:
        # The last start has a projection and curves: the two things that those centres lack.
        prototypes.attempt(prototypes.space.starts()[-1:])
        if _lead(context, prototypes.best, centres.best) < TUNING.glance_lead:
            return centres
    least_lead = TUNING.least_lead * min(1, TUNING.small_rows / context.n_rows)
    is_ahead = _lead(context, prototypes.run().best, centres.best) >= least_lead
    return prototypes if is_ahead else centres


def _are_centres_promising(prototypes: Search, centres: Search) -> bool:
    """They are the better on small tables, and where one class surrounds another."""
    space, context = prototypes.space, prototypes.space.context
    assert isinstance(space, PrototypeSpace)
    n_rows, n_features, n_classes = context.n_rows, context.n_features, space.n_classes
    is_rare = space.priors.min() * n_classes < 2 * TUNING.rare_share
    if n_features > TUNING.signed_columns or n_classes > TUNING.signed_classes or is_rare:
        return False
    if space.clock.until(1) < TUNING.signed_seconds * max(1, n_rows / TUNING.small_rows):
        return False
    work = n_rows * n_features * n_classes
    is_quick = n_rows <= TUNING.quick_signed_rows and work <= TUNING.quick_signed_work
    if is_quick and n_rows <= TUNING.small_rows:
        return True
    if context.is_wide:
        return False
    size = min(TUNING.probe_size, context.config.most_vectors or TUNING.probe_size)
    probe = centres.trial_of(Architecture(size, steps=TUNING.probe_steps))
    prototypes.attempt(space.starts())
    return _lead(context, prototypes.best, probe) < (TUNING.probe_lead if is_quick else 0)


def _lead(context: Context, trial: Trial, rival: Trial) -> float:
    assert isinstance(context.loss, ClassLoss)
    return context.loss.lead(trial.scores, rival.scores)
