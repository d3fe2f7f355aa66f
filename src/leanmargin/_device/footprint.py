"""What a header costs on a Cortex-M4F, worked out without a compiler.

The sizes of code are upper bounds on what arm-none-eabi-gcc -Os links for a program that calls
the predict function. The tests compare them with the linker over a sweep of models.
"""

from dataclasses import dataclass

from leanmargin._device.program import Program
from leanmargin._model.encoding import Reading
from leanmargin._model.head import Output

CODE = {
    "float32": {"linear": 148, "rbf": 264, "laplacian": 320, "poly": 240},
    "int8": {"linear": 156, "rbf": 280, "laplacian": 340, "poly": 280},
    "fixed": {"linear": 132, "rbf": 268, "laplacian": 280, "poly": 360},
}
MANY_SCORES, ROUTING, MISSING, CLIPPING = 60, 16, 28, 96
INDICATORS = 120  # for categories, and again for absences
UNROLLING, SHORT_LOOP = 80, 4  # the compiler writes out a short loop
LONG_OFFSETS, FAR_BYTES, MANY_FEATURES = 48, 4000, 60  # distant addresses take longer instructions
STACK_FRAME = 80  # saved registers and spills
EXPONENTIAL_STEPS = 11


@dataclass(frozen=True)
class Footprint:
    code: int
    constants: int
    ram: int
    operations: int  # additions, multiplications and the like; a multiply-add is one

    @property
    def flash(self) -> int:
        return self.code + self.constants


def footprint(program: Program) -> Footprint:
    network = program.network
    n_features, (n_scores, n_units) = len(network.features), network.weights.shape
    constants = sum(-(-table.nbytes // 4) * 4 for table in program.tables.values())
    code = (
        CODE[program.precision][network.kind]
        + MANY_SCORES * (n_scores > 1 or network.source.head.output is Output.LABELS)
        + ROUTING * ("column" in program.tables)
        + MISSING * network.takes_missing
        + CLIPPING * ("bound" in program.tables)
        + UNROLLING * (min(n_features, n_units) <= SHORT_LOOP)
        + LONG_OFFSETS * (constants > FAR_BYTES or n_features > MANY_FEATURES)
        + INDICATORS * sum(bool(network.reading(r)) for r in (Reading.CATEGORY, Reading.ABSENCE))
    )
    operations = 2 * n_features + n_scores * (n_units + 1)
    if network.kind == "poly":
        operations += n_units * (n_features + network.degree + 1)
    elif network.kind != "linear":
        operations += n_units * (2 * n_features + EXPONENTIAL_STEPS)
    return Footprint(code, constants, STACK_FRAME + 4 * (n_features + n_scores), operations)
