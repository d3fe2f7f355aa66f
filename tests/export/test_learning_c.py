"""model_learn and lm_learn, against `adapt`."""

import numpy as np
import pytest
from synthetic_sound import words
from synthetic_wearers import (
    WEARER,
    classifier,
    detector,
    listener,
    rows,
    stream_classifier,
    stream_detector,
    takes,
)
from toolchain import Host, as_array, link, needs, needs_chips, run, run_sketch

from leanmargin import adapt
from leanmargin._device.footprint import footprint
from leanmargin._device.lowering import to_program
from leanmargin._estimators.pipelines import to_predictor
from leanmargin.export import runtime_header, to_arduino, to_bytes, to_c

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
ASK, FORGET, FLIP, BLANK, BAD_LABEL = -100, -101, -102, -103, -4
# A row of counts ends in a label to learn, or in one of those orders.
INLINE = """
static model_memory memory;
#define MEMORY ((uint8_t *)&memory)
#define SIZE sizeof memory
#define START()
#define LEARN(x, label) model_learn_raw(&memory, x, label)
#define ANSWER(x) model_predict_adapted_raw(&memory, x)
#define FORGET() model_forget(&memory)
"""
LOADED = """
static lm_model m;
static uint8_t arena[9000];
#define MEMORY ((uint8_t *)lm_memory(&m))
#define SIZE lm_memory_size(&m)
#define START() if (!lm_n_inputs(&m)) lm_load(&m, file, sizeof file, arena, sizeof arena)
#define LEARN(x, label) lm_learn_raw(&m, x, label)
#define ANSWER(x) (int)lm_predict_adapted_raw(&m, x)
#define FORGET() lm_forget(&m)
"""
OBEY = f"""
static inline int obey(const int32_t *x)
{{
    START();
    if (x[4] == {ASK}) return ANSWER(x);
    if (x[4] == {FORGET}) FORGET();
    else if (x[4] == {FLIP}) MEMORY[(size_t)x[0] % SIZE] ^= (uint8_t)x[1];
    else if (x[4] == {BLANK})
        for (size_t i = (size_t)x[0]; i < SIZE; i++) MEMORY[i] = (uint8_t)x[1];
    else return LEARN(x, (int)x[4]);
    return 0;
}}
"""
pytestmark = needs("gcc")


def firmware(model, form):
    if form == "inline":
        return to_c(model, precision="fixed") + INLINE + OBEY
    return runtime_header() + as_array(to_bytes(model), "file") + LOADED + OBEY


def on_host(source, function="obey"):
    harness = f"\n#undef MODEL_N_SCORES\n#define model_predict_raw {function}\n"
    return Host(source + harness, "int32", "-O0")


def orders(X, last):
    return np.column_stack([X, np.broadcast_to(last, len(X))]).astype(np.int32)


def order(kind, *values):
    return orders(np.array([[*values, 0, 0, 0, 0][:4]]), kind)


def indices(model, X):
    answers = model.predict(X)
    if not hasattr(model, "classes_"):
        return np.where(answers < 0, -2, 0)
    return np.where(answers < 0, -2, answers)


def lessons(model, stops):
    """Return orders that teach and ask in turn, and what Python answers to them."""
    rng, is_detector = np.random.default_rng(0), not hasattr(model, "classes_")
    X, y = rows(3 + stops[-1], 1 if is_detector else 4, WEARER, seed=1)
    X, y = X[3:], y[3:]  # the new class comes first, while the others have no examples
    if not is_detector:
        y = np.where((rng.random(len(y)) < 0.15) & (np.arange(len(y)) > 4), rng.permutation(y), y)
        X[rng.random(len(X)) < 0.02] *= 40
    asked = rows(60, 1 if is_detector else 4, WEARER, seed=2)[0]
    asked += np.round(rng.normal(0, 6 if is_detector else 20, asked.shape))
    given, wanted = [orders(asked, ASK)], [indices(model, asked)]
    for start, stop in zip([0, *stops], stops, strict=False):
        mine = adapt(model, X[:stop], None if is_detector else y[:stop])
        given += [orders(X[start:stop], y[start:stop]), orders(asked, ASK)]
        wanted += [np.zeros(stop - start), indices(mine, asked)]
    return np.vstack(given), np.concatenate(wanted)


def learner(kind):
    if kind == "detector":
        return detector(adaptable=0)
    return classifier(adaptable=1, **{"unknown": 0.05} if kind == "unknown" else {})


@pytest.mark.parametrize("form", ["inline", "loaded"])
@pytest.mark.parametrize("kind", ["classifier", "unknown", "detector"])
def test_c_and_python_agree_after_any_examples(kind, form):
    given, wanted = lessons(learner(kind), [1, 2, 4, 5, 9, 20, 24, 60, 200, 1500])
    assert len(set(wanted)) > 1
    assert (on_host(firmware(learner(kind), form)).predict(given) == wanted).all()


@needs_chips
@pytest.mark.parametrize("chip", ["atmega328p", "cortex-m0"])
@pytest.mark.parametrize("kind", ["classifier", "detector"])
def test_chips_agree_too_within_their_stated_flash_and_ram(kind, chip):
    model = learner(kind)
    (given, wanted), source = lessons(model, [5, 24, 200]), firmware(model, "inline")
    done = run(source, given, chip, call="*out = obey(x)")
    assert (done.out[:, 0] == wanted).all()
    call = "x[4] ? LEARN(x, (int)x[4]) : x[5] ? ANSWER(x) : (FORGET(), 0)"
    linked = link(source, "int32", chip, *STRICT, call=call)
    stated = footprint(to_program(to_predictor(model), "fixed", chip))
    assert linked["flash"] <= stated.flash
    assert linked["ram"] + done.stack <= stated.ram
    assert done.work[given[:, 4] == ASK].max() <= stated.work


@pytest.mark.parametrize("form", ["inline", "loaded"])
@pytest.mark.parametrize("kind", ["classifier", "detector"])
def test_unsound_memory_is_recognised_and_bad_labels_change_nothing(kind, form):
    model = learner(kind)
    host, (given, wanted) = on_host(firmware(model, form)), lessons(model, [24])
    asked, taught, factory, mine = given[:60], given[60:84], wanted[:60], wanted[84:]
    assert (factory != mine).any()
    harms = [order(FLIP, at, 1 << at % 8) for at in range(0, 200, 7)]
    harms += [order(BLANK, at, byte) for at in (0, 4, 40) for byte in (0, 255)]
    for harm in [*harms, order(FORGET)]:
        assert (host.predict(np.vstack([taught, asked]))[24:] == mine).all()
        assert (host.predict(np.vstack([harm, asked]))[1:] == factory).all()
    host.predict(taught)
    bad = [-1, 1 if kind == "detector" else 4, 30_000]
    assert (host.predict(orders(asked[:3, :4], bad)) == BAD_LABEL).all()
    assert (host.predict(asked) == mine).all()


def test_another_models_memory_is_recognised():
    models = learner("classifier"), classifier(adaptable=1, random_state=1, noise=0.5)
    source = to_c(models[0], precision="fixed") + to_c(models[1], "other", "fixed") + INLINE
    source += f"""
static inline int obey(const int32_t *x)
{{
    static union {{ other_memory theirs; model_memory ours; }} shared;
    if (x[4] == {ASK}) return model_predict_adapted_raw(&shared.ours, x);
    return other_learn_raw(&shared.theirs, x, (int)x[4]);
}}
"""
    given, wanted = lessons(models[0], [24])
    assert (on_host(source).predict(given)[84:] == wanted[:60]).all()


@pytest.mark.parametrize("form", ["inline", "loaded"])
@pytest.mark.parametrize("kind", ["classifier", "detector"])
def test_an_adapted_model_is_exported_with_its_examples_and_learns_on(kind, form):
    X, y = rows(12, 1 if kind == "detector" else 4, WEARER // 2, seed=7)
    mine = adapt(learner(kind), X, None if kind == "detector" else y)
    given, wanted = lessons(mine, [3, 40])
    given, wanted = np.vstack([given, order(FORGET), given[:60]]), np.r_[wanted, 0, wanted[:60]]
    assert (on_host(firmware(mine, form)).predict(given) == wanted).all()


@pytest.mark.parametrize(
    "settings", [{"projection": 2, "curves": True}, {"owned": False}, {"unknown": 0.05}]
)
@pytest.mark.slow
def test_a_model_that_was_not_planned_to_learn_is_exported_with_its_examples(settings):
    mine = adapt(classifier(**settings), *rows(20, 4, WEARER, seed=1))
    X = rows(400, 4, WEARER, seed=2)[0]
    loaded = firmware(mine, "loaded")
    for answers in (
        Host(to_c(mine, self_test=True), "float32", *STRICT[1:3]).predict(X),
        Host(to_c(mine, precision="fixed"), "int32").predict(X),
        on_host(loaded).predict(orders(X, ASK)),
    ):
        assert np.mean(answers == indices(mine, X)) > 0.98
    assert "model_learn" not in to_c(mine)
    assert on_host(loaded).predict(orders(X[:1], 0)) == -3


def pushed(model, form, X, last):
    """Push each window, and then learn it with its label or, for ASK, give its answer."""
    source = to_c(model) + "static model_state s;\n#define START()\n"
    if form == "loaded":
        source = runtime_header() + as_array(to_bytes(model), "file")
        source += """static lm_model s; static uint8_t arena[20000];
#define START() if (!lm_n_inputs(&s)) lm_load(&s, file, sizeof file, arena, sizeof arena)
#define model_init lm_reset
#define model_push_raw lm_push_raw
#define model_learn(s, label) lm_learn(s, label)
"""
    source += f"""
static inline int obey(const int32_t *x)
{{
    START();
    model_init(&s);
    if (model_learn(&s, 0) != LM_PENDING) return 99;
    int answer = LM_PENDING;
    for (int i = 0; i < {X.shape[2]} && answer == LM_PENDING; i++)
        answer = model_push_raw(&s, x + 1 + {X.shape[1]} * i);
    return x[0] == {ASK} ? answer : model_learn(&s, (int)x[0]);
}}
"""
    samples = X.transpose(0, 2, 1).reshape(len(X), -1)
    return on_host(source).predict(np.column_stack([last, samples]))


@pytest.mark.parametrize("form", ["inline", "loaded"])
@pytest.mark.parametrize("fitted", [stream_classifier, stream_detector])
def test_a_stream_learns_its_latest_window(fitted, form):
    model, n_classes = fitted(adaptable=1, chip="uno"), 4 if fitted is stream_classifier else 1
    (X, y), asked = takes(40, n_classes, 2, seed=1), takes(80, n_classes, 2.4, seed=2)[0]
    mine = adapt(model, X, y if n_classes > 1 else None)
    assert (indices(mine, asked) != indices(model, asked)).any()
    answers = pushed(model, form, np.vstack([X, asked]), [*y, *[ASK] * 80])
    assert (answers == [*[0] * 40, *indices(mine, asked)]).all()


@pytest.mark.slow
def test_a_model_with_learned_filters_learns_within_its_budget():
    model = stream_classifier(adaptable=1, features="filters", max_bytes=6000, max_ram=1500)
    (X, y), asked = takes(40, 4, 2, seed=1), takes(80, 4, 2.4, seed=2)[0]
    wanted, stated = indices(adapt(model, X, y), asked), footprint(to_program(model.predictor_))
    assert model.predictor_.window.filters
    assert 3 in wanted
    assert (pushed(model, "inline", np.vstack([X, asked]), [*y, *[ASK] * 80])[40:] == wanted).all()
    assert stated.flash <= 6000
    assert stated.ram <= 1500


@pytest.mark.parametrize("form", ["inline", "loaded"])
def test_sound_learns_a_new_word(form):
    X, y, _ = words()
    mine = adapt(listener(), X[::3], y[::3])
    labels, wanted = (
        [mine.classes_.tolist().index(word) for word in own] for own in (y[::3], mine.predict(X))
    )
    answers = pushed(listener(), form, np.vstack([X[::3], X]), [*labels, *[ASK] * len(X)])
    assert 2 in wanted
    assert answers[len(labels) :].tolist() == wanted


@needs("arduino-builder", "simavr")
@pytest.mark.slow
@pytest.mark.parametrize("fitted", [classifier, stream_classifier])
def test_an_uno_learns_at_a_button_and_remembers_after_a_power_cycle(fitted, tmp_path):
    """The emulator's pins read zero volts, which is taught as a new class. A byte takes 2.5 ms."""
    to_arduino(fitted(adaptable=1, chip="uno"), tmp_path / "Mine")
    learn, label = (f"{pin}{' ' * 20}{pin}{' ' * 20}" for pin in "\3\4")
    typed = " " * 100 + 3 * label + learn + " " * 700 + "\1" + " " * 200
    lines = run_sketch(tmp_path / "Mine", "Learn", typed, 40_000 * len(typed))
    taught = lines.index("learned new 1")
    assert "teaching new 1" in lines[:taught]
    assert "new 1" not in lines[:taught]
    assert "forgot" not in lines
    assert set(lines[-4:-1]) == {"new 1"}
