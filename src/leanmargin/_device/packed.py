"""Prototypes on a chip: kernels/embedding.h and prototypes.h, which share one string of bits."""

import warnings
from typing import Any

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.bit_stream import READ_BITS, BitStream, Field
from leanmargin._device.costs import SHORT_LOOP, Cost, Routine
from leanmargin._device.packed_inputs import Reader, RowKind, reader_for
from leanmargin._device.steps import Chain, Descriptor, LoweringContext, Step, TensorSpec, lower
from leanmargin._model.packed import LARGEST_INPUT, SPARE_BITS, QuantisedPrototypes

FARTHEST_CUT = 2**29  # added to a distance, it stays within 31 bits
LEAST_PAIRED = 512  # codes, for the faster loops of kernels/squares.h and products.h
LEAST_BYTEWISE_SQUARES, LEAST_BYTEWISE_PRODUCTS = 128, 96
FAR_STACK = 56  # bytes, past which an AVR needs longer instructions to reach its stack


@lower.register
def lower_packed(stage: QuantisedPrototypes, context: LoweringContext) -> Chain:
    if context.deployment.precision == "float32" and context.deployment.max_bytes:
        warnings.warn(
            "The model was trained in few bits for its budget, so float32 gives the same header "
            "as int8. For one in floats, train with --precision float32 or without a budget.",
            stacklevel=2,
        )
    reader, stream = reader_for(stage, context), BitStream()
    embedding = _embedding(stage, reader, stream, may_mask=not context.is_loadable)
    prototypes = _prototypes(stage, stream)
    prototypes["cut"] = int(np.clip(context.head.cut // stage.unit, -FARTHEST_CUT, FARTHEST_CUT))
    widest = max(embedding["weight"].bits, prototypes["coordinate"].bits)
    string = stream.to_bytes(longest_read=4 if 2 * widest > READ_BITS else 2)  # of two codes
    shared: dict[str, Any] = {"bits": string[None], "is_long": stream.length >= 2**16}
    embedding.update(shared)
    prototypes.update(shared)

    gains, dimension = 2.0**stage.shifts, len(stage.offsets)
    places = TensorSpec(
        np.arange(dimension), np.zeros(dimension), np.ones(dimension), stage.vectors
    )
    placing = Step(
        descriptor=Descriptor("embedding", embedding),
        cost=_embedding_cost(stage, embedding),
        needs=TensorSpec(stage.columns, stage.origins / gains, gains, _probes(stage), "int16"),
        run=lambda x: stage.places(reader.run(x)).astype(np.int64),
        width=dimension,
        dtype="int16",
        scratch=dimension + dimension % 2 if embedding["projects"] else 0,
        reads_row=reader.reads_row,
        scaling=reader.scaling,
    )
    scoring = Step(
        descriptor=Descriptor("prototypes", prototypes),
        cost=_prototypes_cost(stage, prototypes),
        note=f"{len(stage.vectors)} vectors in {prototypes['coordinate'].bits} bits",
        needs=places,
        run=stage.leads_at,
        width=1 if stage.n_classes == 2 else stage.n_classes,
        dtype="int32",
        unit=stage.unit,
        decides=True,
    )
    return placing, scoring


def _embedding(
    stage: QuantisedPrototypes, reader: Reader, stream: BitStream, may_mask: bool
) -> dict[str, Any]:
    """Add the mask, if that is shorter than a list, the offsets and the columns' records."""
    columns, positions = reader.fields | {"curved": stage.curved}, reader.positions
    projects = stage.weights.ndim == 2
    fields = reader.settings | {"n_turns": len(positions), "n_out": len(stage.offsets)}
    fields["n_in"] = reader.width
    if (positions != np.arange(len(positions))).any():
        list_bits = Field.of(positions).bits * len(positions)
        if may_mask and (np.diff(positions) > 0).all() and positions[-1] < list_bits:
            stream.add(used=np.isin(np.arange(positions[-1] + 1), positions))
            fields |= {"is_masked": True, "n_turns": stream.length}
        else:
            columns["column"], fields["is_listed"] = positions, True
    # A place is held within 16 bits first, and loses its spare bits after that.
    drop = max(stage.drop, SPARE_BITS)
    weights, starts = stage.weights << drop - stage.drop, stage.offsets << drop
    sums = np.abs(weights).sum(axis=1) if projects else np.abs(weights)
    if (sums * LARGEST_INPUT + np.abs(starts)).max() >= 2**31 or np.abs(weights).max() >= 2**15:
        raise ValueError("The model's weights would overflow 32 bits. Train it again.")
    if projects:
        fields |= stream.add(offset=starts).fields
    else:
        columns["offset"] = starts
    records = stream.add(**columns, weight=weights.T)
    if projects:
        _check_one_read(records.fields["weight"])
    fields |= {"projects": projects, "takes_missing": "fill" in columns, "stride": records.stride}
    fields |= {"has_indicators": "height" in columns, "has_curves": stage.curved.any()}
    fields["has_origins"] = np.any(columns.get("origin", 0))
    return fields | records.fields | {"drop": drop - SPARE_BITS}


def _prototypes(stage: QuantisedPrototypes, stream: BitStream) -> dict[str, Any]:
    is_last = np.diff(stage.owners, append=-1) != 0
    records = stream.add(last=is_last, bias=stage.biases, coordinate=stage.vectors)
    _check_one_read(records.fields["coordinate"])
    fields = {"n_in": len(stage.offsets), "n_vectors": len(is_last), "n_classes": stage.n_classes}
    fields |= {"start": records.start, "stride": records.stride, "softness": stage.softness}
    return fields | records.fields


def _check_one_read(field: Field) -> None:
    if field.bits > READ_BITS:
        raise ValueError(f"A few-bit model's weights and vectors have at most {READ_BITS} bits.")


def usual_group(steps: Chain) -> str:
    """Name the prices for the forms that a budget most often gives, or else return nothing.

    Their code varies less than that of others, so they can be priced closer to it.
    """
    if [step.descriptor.kernel for step in steps] != ["embedding", "prototypes"]:
        return ""
    embedding, prototypes = (step.descriptor.fields for step in steps)
    is_rare = any(embedding[flag] for flag in ("has_origins", "has_indicators", "is_long"))
    is_tiny = min(embedding["n_out"], prototypes["n_vectors"]) < 3
    is_plain = embedding["source"] is RowKind.FLOATS and embedding["takes_missing"]
    if is_rare or is_tiny or not is_plain or prototypes["cut"] or prototypes["coordinate"].base:
        return ""
    return "projection" if embedding["projects"] else "widths"


def _has_byte_codes(field: Field) -> bool:
    return 0 < field.bits <= 8 and field.step < 256


def _decoding(fields: list[Field]) -> dict[str, int]:
    """Count the parts of the code that decodes these bit fields."""
    read = [field for field in fields if field.bits]
    return {
        "field": len(read),
        "own read": sum(field.at + field.bits > READ_BITS for field in read),
        "several reads": sum(field.reads > 1 for field in read),
        "multiplied": sum(field.step.bit_count() > 1 for field in read),
        "base": sum(field.base != 0 for field in fields),
        "long base": sum(abs(field.base) >= 2**16 for field in fields),
    }


def _embedding_cost(stage: QuantisedPrototypes, fields: dict[str, Any]) -> Cost:
    source, (count, dimension) = fields["source"], (len(stage.columns), len(stage.offsets))
    names = {"offset", "column", "fill", "height", "code", "curved", "weight"}
    if source is not RowKind.INT16:
        names |= {"down", "gain", "origin"}
    read = {name: fields[name] for name in names & fields.keys()}
    varying = {name for name, field in read.items() if field.bits}
    kind, projects = source.name.lower().replace("_", " "), fields["projects"]
    stack = 4 * (dimension + dimension % 2) if projects else 0
    products, size = stage.weights.size if projects else 0, fields["n_turns"] * dimension
    is_fast = projects and _has_byte_codes(fields["weight"])
    is_paired = is_fast and dimension > 2 and size >= LEAST_PAIRED
    is_bytewise = is_fast and 1 < dimension < 256 and size >= LEAST_BYTEWISE_PRODUCTS
    parts = dict.fromkeys(varying & {"offset", "gain", "origin", "column", "code"}, True) | {
        kind: True,
        "shifts up": fields.get("shifts_up", False),
        "columns": fields["n_turns"] > 1,
        "projection": projects and dimension > 1,
        "short": projects and dimension == 2,
        "mask": "is_masked" in fields,
        "masked widths": "is_masked" in fields and not projects,
        "long string": fields["is_long"],
        "far stack": stack + 2 * dimension > FAR_STACK,
        "avr farther stack": stack + 2 * dimension > 2 * FAR_STACK,
        "curved": bool(stage.curved.any()),
        "fill": "fill" in fields,
        "drop": fields["drop"] > 0,
        "sparse": projects and (fields["has_curves"] or fields["has_indicators"]),
        "m4f paired": is_paired,
        "avr bytewise": is_bytewise,
    }
    turns = {
        kind: count,
        "skipped": fields["n_turns"] - count,
        "read": count * sum(field.reads for field in read.values()),
        "curved": stage.curved.sum(),
        "output": dimension,
        "row": count if projects else 0,
        "product": products,
        "m4f unpaired": count * (dimension % 2) if is_paired else products,
        "avr not bytewise": 0 if is_bytewise else products,
    }
    routines = [Routine.MULTIPLY]
    if source is RowKind.MULTIPLIED_COUNTS:
        routines.append(Routine.MULTIPLY_64)
    return Cost.of("embedding", parts | _decoding([*read.values()]), turns, routines, stack)


def _prototypes_cost(stage: QuantisedPrototypes, fields: dict[str, Any]) -> Cost:
    """The work is that of a prediction in which no distance is given up early."""
    (count, length), size, code = stage.vectors.shape, stage.vectors.size, fields["coordinate"]
    is_joined = stage.softness > 0 or fields["cut"] != 0
    is_fast = code.base == 0 and _has_byte_codes(code)
    is_paired = is_fast and length > 1 and (length % 2 == 0 or size >= LEAST_PAIRED)
    is_bytewise = is_fast and length < 256 and size >= LEAST_BYTEWISE_SQUARES
    parts = {
        "joined": is_joined,
        "sum": stage.softness > 0,
        "cut": fields["cut"] != 0,
        "vectors": count > 2,
        "short": min(count, length) <= SHORT_LOOP,
        "m4f paired": is_paired,
        "m4f two pairs": is_paired and length in (3, 4),  # which the compiler writes out
        "m4f odd": is_paired and length % 2,
        "avr bytewise": is_bytewise,
    }
    turns = {
        "vector": count,
        "joined": count if is_joined else 0,
        "coordinate": size,
        "m4f unpaired": count * (length % 2) if is_paired else size,
        "avr not bytewise": 0 if is_bytewise else size,
    }
    decoding = _decoding([fields["last"], fields["bias"], code])
    return Cost.of("prototypes", parts | decoding, turns, [Routine.MULTIPLY])


def _probes(stage: QuantisedPrototypes) -> Array:
    """Return the smallest whole inputs that land on the vectors, taking the classes in turn."""
    turns = np.arange(len(stage.owners)) - np.searchsorted(stage.owners, stage.owners)
    places = (
        stage.vectors[np.argsort(turns, kind="stable")[:32]] - stage.offsets
    ) * 2.0**stage.drop
    if stage.weights.ndim == 1:
        return np.asarray(places / stage.weights)
    return np.asarray(np.linalg.lstsq(stage.weights, places.T)[0].T)
