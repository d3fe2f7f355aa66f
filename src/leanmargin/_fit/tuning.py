"""The search's tuned constants, each with its reason. `make bench-quick` judges a change."""

from dataclasses import dataclass


@dataclass
class Tuning:
    # The sample and its folds
    sample_rows: int = 2**17  # more rows place vectors no better; the weights use every row
    least_sample_rows: int = 4096  # however wide they are: a few batches
    sample_values: int = 2**24  # signed vectors score every row each time that they grow
    automatic_sample_values: int = 2**26  # a quarter of a gigabyte in float32
    sample_values_a_second: int = 2**20  # of max_time: preparing them then takes a tenth of it
    rare_rows: int = 200  # of each class, or the whole class, stay in a sample
    enough_held_out: int = 1000  # outside the commonest class: losses then differ by 1% by chance
    enough_for_classes: int = 500  # without a budget, since their few trials differ by more
    calibration_rows: int = 500  # held out, in classes of one size: a slope is known to a tenth
    rows_of_a_group: int = 5  # a group's rows are alike, and tell no more than this many others
    small_rows: int = 1500  # up to here a fit's time is the interpreter's, so folds are free
    features_of_all_folds: int = 160  # on more rows, further wide folds cost more than they tell
    trial_batch_rows: int = 192  # of a brief trial: on more, the rows cost more than the calls
    threaded_rows: int = 1000  # on fewer, threads would only fight over the interpreter

    # Shares of max_time, by the end of which each part is over
    preparing_share: float = 0.2  # memberships, a window's features, the ranking of columns
    searching_share: float = 0.45  # the rest finishes the best model so far
    training_share: float = 0.75  # the linear program and calibration follow
    unbudgeted_share: float = 0.4  # for a model that may turn out not to fit its budget

    # The held-out loss
    guessed_share: float = 0.03  # of a forecast: bounds what one wrong label can cost
    brier_unit: float = 1.7  # a calibrated model's log loss is about this many Brier scores
    label_noise_floor: float = 0.1  # with memberships, a less likely label is not believed
    negligible_error: float = 0.01  # of a target's variance: gains below it earn no vectors

    # The layers in front of the vectors
    wide_columns: int = 200  # beyond it, widths or curves cost several projections and rarely pay
    most_curved_columns: int = 4096  # each row then looks up that many curves
    least_axes: int = 112  # of wide rows; on ten digits, more principal axes added no accuracy
    axes_for_a_class: int = 10  # as many as served those digits
    quick_order: int = 500  # of a matrix to diagonalise when max_time is 1 s; its cube is the time
    spanned_rows: int = 300  # up to this many, axes that span every row lose nothing
    enough_variance: float = 0.6  # if the axes hold less, as in text, targets may lie outside them

    # Class prototypes
    most_prototypes: int = 1024  # beyond it a model is no handful, unless the classes are as many
    rows_for_a_prototype: int = 8  # with fewer, held-out rows never chose the larger model
    first_noise: float = 0.06  # plus a share of the spacing between rows:
    spacing_share: float = 0.45  # on few columns
    wide_spacing_share: float = 1.4  # on many, most of whose directions are noise already
    noise_range: tuple[float, float] = (0.02, 3.0)  # beyond it, noise does nothing or drowns all
    close_noise: float = 0.075  # a lower first noise is mostly that constant, and may be too much
    trial_share: float = 0.5  # of a short run, for two classes: enough to rank maps and sizes
    trial_rate: float = 3.5  # times the learning rates: short runs must be bolder
    size_power: float = 0.2  # a trial's steps grow so with its size, or large models would lose
    long_run: float = 3.2  # short runs' worth of steps, on all rows
    long_run_rows: int = 600  # on fewer, a short run has learned all there is
    long_run_noise: float = 1.25  # times a short run's, or it would learn its rows by heart
    ample_rows: int = 150  # for each vector: with as many, that further noise is not needed
    many_rows: int = 20_000  # beyond this, runs grow with the rows
    prototype_price: float = 2.5e-5  # in loss: a hundred vectors must gain about 0.08 points
    priced_dimension: int = 16  # a longer vector costs more, unless the rows are many
    run_spread: float = 0.011  # two runs' losses differ by this share, on any number of rows
    first_gain: float = 0.06  # of the loss, hoped for from a doubling before any has been tried
    kept_gain: float = 0.8  # of a doubling's gain, hoped for from the next
    steep_gain: float = 0.12  # above it, sizes grow fourfold
    first_doubling_share: float = 0.8  # of what two doublings gain
    patterned_features: int = 16  # in so few, many vectors can find what a few more did not
    like_losses: float = 2.0  # in parts' shares, between curves and a projection

    # Class prototypes behind a sparse projection
    prototype_decay: float = 16.0  # on many rows; tables did best within a factor of three of it
    prototype_deviation: float = 0.7  # of z at the start, so that k-means can place the vectors
    sparse_weight_decay: float = 2.0  # in place of 12, since the group lasso does most of that
    sparse_trial_rate: float = 1.5  # its rates are bold already
    sparse_parts: float = 0.25  # it must earn so many parts' share: it ranks well at like losses
    rivalled_sparse_parts: float = 4.0  # on few rows, with many classes or beside many vectors
    rivalling_gain: float = 0.02  # a dense map that gains it by doubling gains more in a long run
    class_ramps: int = 20  # for a feature; 24 ranked no better
    rows_for_a_sure_feature: int = 60  # with fewer, a stronger decay is tried
    rows_for_sure_curves: int = 400  # for a feature; with fewer, noise gained up to 0.02 of AUC
    sure_run: float = 1.6  # times the long run, with more: curves go on gaining detail
    logit_knot_price: float = 3e-5  # in the kernel's squared radius, that a knot must move z by

    # Shared centres
    centre_counts: tuple[int, ...] = (2, 3, 4, 6, 8, 12, 16, 24, 32, 50, 100, 200, 400, 800)
    """Small sizes are cheap to try and matter most; large ones only double."""
    hurried_counts: tuple[int, ...] = (2, 4, 8, 16, 32, 64, 128, 256, 512, 800)
    """For an automatic classifier, whose smallest models often come from other families."""
    growth_share: float = 0.4  # of the last run's steps, after each addition of vectors before it
    free_centres: int = 64  # on few rows, more lowered the held-out loss but not the errors
    hurried_steps: tuple[int, int] = (28, 100)  # in place of that share, on few rows and on many
    least_steps: int = 100  # of a last run: fewer leave a classifier's vectors badly placed
    least_regression_steps: int = 400  # a quantity needs them placed more exactly
    map_steps: int = 200  # enough to tell whether curves or a projection will pay
    map_rate: float = 2.0  # a batch has five times the prototypes' rows, so a map can move faster
    map_anchoring: float = 4.0  # in rows' costs: keeps a map from fitting a few rows' noise
    centre_price: float = 4e-5  # in Brier score: a hundred vectors must gain 0.4 points
    regression_price: float = 1e-3  # the share of the squared error that each vector must remove
    regression_doubling: float = 0.012  # and each doubling: smaller gains are mostly chance
    farthest_target: float = 10.0  # in deviations: a wild target would decide the size
    rows_for_a_number: int = 50  # with more, own rows understate a log loss by under 0.02

    # Softmax centres behind a sparse projection
    ramp_range: tuple[int, int] = (
        3,
        24,
    )  # for a feature; 48 gained nothing, and 10 lost 0.01 of R²
    most_ramps: int = 2048  # of all features; a step's time is then its products
    first_blend: tuple[int, int] = (16, 5)  # centres and dimensions: within 0.005 of R² of the best
    blend_deviation: float = 0.2  # of z at the start: the model is then nearly linear
    most_blended: int = 64  # more centres gained nothing
    curved_rows: int = 5000  # on more, a model without curves wins only by chance
    rows_for_a_blend: int = 40  # for each centre, before twice as many are tried
    blend_steps: tuple[int, int] = (200, 400)  # of a trial, on few rows and on many
    last_blend_steps: tuple[int, int] = (300, 4000)  # and of the run on all rows
    usual_decay: float = 12.0  # times the mean squared error
    first_decay: float = 4.0  # times that of a linear model, which is often three times as large
    decay_step: float = 3.0  # the loss is flat within this factor
    flat_decays: float = 0.025  # if neighbours' losses differ by less, the best decay lies near
    precise_error: float = 0.2  # of the variance; up to here, twice the steps gain 0.003 of R²
    most_decays: int = 5  # enough to reach a factor of 80 either way
    head_decay: float = 0.02  # of the projection's; from 0.01 to 0.1 did about equally well
    least_error: float = 1e-5  # of the target's variance, so that exact data keep a penalty
    least_blend_bytes: int = 250  # beyond the code; with fewer, a model without curves was better
    lucky_rows: float = 8.0  # on twenty rows of a plane, centres won by a third of the error
    knot_price: float = 5e-5  # the share of the squared error that a knot or a feature must remove

    # Prototypes against centres
    quick_signed_rows: int = 5000  # up to these rows, and
    quick_signed_work: float = 8e5  # rows x features x classes, a signed search takes only seconds
    signed_columns: int = 1000  # on more, centres were slower and no better
    signed_classes: int = 12  # each has a weight on every centre, and a program of its own
    rare_share: float = 0.08  # of two classes; below it ranking matters, and cross-entropy wins
    signed_seconds: float = 1.0  # under less max_time, trying both heads leaves neither enough
    probe_size: int = 16  # a first run of centres that is as cheap as one of prototypes
    probe_steps: int = 60
    probe_lead: float = 2.5  # in standard errors: a whole signed search has made up this much
    least_lead: float = 1.2  # the best of many trials is this far ahead of one by chance alone
    flattered_lead: float = 2.5  # over a linear model; on text, smaller leads did not hold
    glance_lead: float = 0.8  # from less, a whole search of prototypes seldom reaches that lead

    # Softmax centres against radial ones
    probed_columns: int = 32  # on more, radial centres did not win
    regression_probe_size: int = 24
    probe_error: float = (
        0.97  # times the blend's error; a probe that is behind has seldom won later
    )
    least_error_ratio: float = 0.95  # a smaller gain is mostly chance, and they continue no trend

    # Quantised prototypes
    quantised_trials: int = 9  # in all; more gained little for their time
    vectors_in_a_trial: int = 200  # a trial with more counts as several
    last_run: int = 7  # trials' worth of steps; many classes without groups gain from twice that
    unrounded_share: float = 0.15  # of a run; rounding only from 30% on cost half a point on letter
    quantised_rate: float = 1.8  # a value must move half a grid step to move at all
    few_classes: int = 4  # these overlap more, and then the nearest vector alone is not enough
    rows_for_a_column: int = 20  # with fewer, columns look good by chance, so each fold ranks them
    many_columns: int = 20  # from here on, most may be noise
    most_dimensions: int = 32  # more gained nothing on images
    crowd: int = 16  # vectors for a class, from which on finer ones gain more than further ones
    weights_share: float = 0.6  # of the constants, for the projection of a wide table

    # Shared centres under a budget
    budgeted_trials: int = 7  # with the last fit, about twice a default fit's time
    most_budgeted_centres: int = 256  # the default fit seldom takes more
    rows_for_a_centre: int = 12  # likewise
    ranking_size: int = 12  # vectors enough to rank the features
    worthwhile_growth: float = 1.4  # times the vectors, to make a further trial worth its time

    # Novelty detectors
    detector_sizes: tuple[int, ...] = (1, 2, 4, 8, 16, 32)  # more gained no AUC for their bytes

    # A stream's model under a budget. A search on a few groups lost two points on new wearers.
    stream_vectors_a_class: int = 4  # many coarse vectors learn the wearers by heart
    least_stream_vectors: int = 24
    stream_noise: float = 0.1  # from 0.08 to 0.25 did about equally well

    # Filters
    shortest_filtered: int = 16  # samples; in fewer, two layers find nothing that statistics lack
    most_filtered_values: int = 2**14  # in a window: a step's time grows with them
    sample_filters: tuple[int, int] = (12, 16)  # with six channels' moments, about 1 kB of RAM
    first_weights: int = 30  # in each first filter, over its taps and channels
    lean_weights: int = 18  # the same where RAM is short, since each takes two bytes of it
    lean_dimension: int = 10  # of the projection there; each takes six bytes of stack
    most_taps: int = 12  # between what suits a heartbeat's shape and a bearing's tones
    envelope_length: int = 32  # outputs in a window, which five taps then span a sixth of
    band_filters: tuple[int, ...] = (32, 36, 36, 40)  # 6.6 kB of weights, which fill 12 kB
    filter_batch_rows: int = 64  # half as many lost a point, and saved only a quarter of the time
    feature_noise: float = 0.3  # about what dropping a tenth of the features adds
    augmented_cost: float = 2.0  # against the weight decay, a varied window counts as two rows
    filter_noise_floor: float = 1e-3  # varying a window can make it another class's
    label_smoothing: float = 0.1  # gained about a point on sound, and less on movements
    steps_a_window: float = 0.6  # of the last run
    steps_a_clip: float = 2.3  # words go on gaining far longer than movements
    sample_steps: tuple[int, int] = (500, 1500)  # of that run, at least and at most
    band_steps: tuple[int, int] = (1200, 9000)
    filter_trial_steps: tuple[int, int] = (150, 500)  # a trial takes a fifth of those, within these
    unrounded_filter_share: float = 0.3  # of the last run, which goes on from its trial
    near_loss: float = 1.15  # times the best: the neighbours of such a trial are worth a run
    short_run_handicap: float = 0.05  # in log loss: filters gain more than statistics from then on
    moments_handicap: float = 0.3  # the same where filters keep moments, and so seldom end behind
    band_handicap: float = 0.5  # the same for sound, where a trial leaves filters half trained
    quantity_handicap: float = -0.1  # a regressor's statistics get curves and a search afterwards
    filter_blend: tuple[int, int] = (8, 3)  # centres and dimensions: the filters do the rest
    filter_blend_decay: float = 0.02  # keeps idle centres' values near zero
    quantity_noise: float = 0.1  # on the features, which must resolve finer steps than for classes
    departure_price: float = 0.04  # in log loss, for an unusual variation or none
    solved_loss: float = 0.02  # gains on a loss far below this earn no filters
    solved_accuracy: float = 0.99  # or R², on held-out rows; from here on nothing else is tried
    filter_refits: int = 2  # models that may turn out over the budget, before statistics serve


TUNING = Tuning()
