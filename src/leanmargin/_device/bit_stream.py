"""Records of small integers, laid end to end in as few bits as their values need."""

from dataclasses import dataclass, replace

import numpy as np

from leanmargin._data.arrays import Array

READ_BITS = 9  # two bytes hold this many from any position on


@dataclass(frozen=True)
class Field:
    """A value is base + step * code, and its code lies `at` bits into its record.

    Attributes:
        bits: Zero if every record has the same value.
    """

    base: int
    step: int
    bits: int
    at: int = 0

    @classmethod
    def of(cls, values: Array) -> "Field":
        base = int(values.min())
        step = max(1, int(np.gcd.reduce(values.ravel() - base)))
        return cls(base, step, ((int(values.max()) - base) // step).bit_length())

    @property
    def reads(self) -> int:
        return -(-self.bits // READ_BITS)


@dataclass(frozen=True)
class Section:
    """Records of `stride` bits each, from bit `start` on."""

    start: int
    stride: int
    fields: dict[str, Field]


class BitStream:
    """The lowest bit of a byte comes first."""

    def __init__(self) -> None:
        self.parts: list[Array] = []
        self.length = 0

    def add(self, **tables: Array) -> Section:
        """Append a record for each row of the tables. A row of several values lies side by side."""
        fields, columns, stride = {}, [], 0
        for name, table in tables.items():
            values = np.asarray(table, np.int64).reshape(len(table), -1)
            field = fields[name] = replace(Field.of(values), at=stride)
            codes = (values - field.base) // field.step
            bits = codes[:, :, None] >> np.arange(field.bits) & 1
            columns.append(bits.reshape(len(values), -1).astype(np.uint8))
            stride += columns[-1].shape[1]
        self.parts.append(np.hstack(columns).ravel())
        start, self.length = self.length, self.length + len(self.parts[-1])
        return Section(start, stride, fields)

    def to_bytes(self, longest_read: int = 2) -> Array:
        """Spare bytes end it, so that a read may start in the last."""
        packed = np.packbits(np.concatenate(self.parts), bitorder="little")
        return np.append(packed, np.zeros(longest_read - 1, np.uint8))
