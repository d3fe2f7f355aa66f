"""Compiling, measuring and running a C source that defines `model_predict`."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

CHIPS = {  # compiler flags, and the board that qemu emulates
    "m0": (["-mcpu=cortex-m0"], "microbit"),
    "m4f": (["-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"], "mps2-an386"),
}
SMALL = ["-mthumb", "-Os", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
BARE = ["-nostartfiles", "--specs=nano.specs", "--specs=nosys.specs"]
C_TYPES = {"float32": "float", "int16": "int16_t"}

LAYOUT = """
MEMORY { flash : ORIGIN = 0, LENGTH = 256K  ram : ORIGIN = 0x20000000, LENGTH = 16K }
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > flash
    .bss : { *(.bss*) } > ram
}
"""
FIRMWARE = """
static int semihost(int operation, const void *arguments)
{
    register int r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static __attribute__((noinline)) void answer(void)
{
    enum { OPEN = 1, WRITE = 5, WRITE_BINARY = 5 };
    const int file = semihost(OPEN, (const int[]){(int)"answers", WRITE_BINARY, 7});
    for (unsigned i = 0; i < sizeof rows / sizeof *rows; i++) {
        const int32_t index = model_predict((const INPUT *)rows[i]);
        semihost(WRITE, (const int[]){file, (int)&index, 4});
    }
}

void reset(void)
{
#ifdef __ARM_FP
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* switch the floating-point unit on */
#endif
    answer();
    semihost(0x18, (void *)0x20026); /* exit with success */
}

__attribute__((section(".vectors"))) const void *const vectors[] = {(void *)0x20004000, reset};
"""


def command(*arguments: object, folder: Path | str) -> str:
    done = subprocess.run(
        list(map(str, arguments)), cwd=folder, capture_output=True, text=True, timeout=120
    )
    if done.returncode:
        raise RuntimeError(f"{arguments[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _cross_compile(folder: str, source: str, chip: str, *flags: str) -> None:
    Path(folder, "main.c").write_text(source)
    options = [*CHIPS[chip][0], *SMALL, *BARE, *flags]
    command("arm-none-eabi-gcc", *options, "main.c", "-lm", "-o", "main.elf", folder=folder)


def link(source: str, dtype: str = "float32", chip: str = "m4f", *flags: str) -> dict:
    """Return the flash, stack and symbols of the predict function and all that it pulls in."""
    entry = f"\nint entry(const {C_TYPES[dtype]} *x) {{ return model_predict(x); }}\n"
    with tempfile.TemporaryDirectory() as folder:
        _cross_compile(folder, source + entry, chip, "-Wl,-e,entry", "-fstack-usage", *flags)
        text, data = command("arm-none-eabi-size", "main.elf", folder=folder).split()[6:8]
        frames = [line for path in Path(folder).glob("*.su") for line in path.open()]
        symbols = command("arm-none-eabi-nm", "-j", "main.elf", folder=folder).split()
    stack = sum(int(line.split("\t")[1]) for line in frames)
    return {"flash": int(text) + int(data), "stack": stack, "symbols": symbols}


def run_on_chip(source: str, x: np.ndarray, chip: str) -> np.ndarray:
    """Return the class of each row, from firmware in qemu."""
    raw = np.ascontiguousarray(x).view(np.uint8)
    rows = ",\n".join("{" + ",".join(map(str, row)) + "}" for row in raw.tolist())
    data = (
        f"\n#define INPUT {C_TYPES[x.dtype.name]}\n"
        f"static _Alignas(4) const uint8_t rows[][{raw.shape[1]}] = {{{rows}}};\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "layout.ld").write_text(LAYOUT)
        flags = ["-Tlayout.ld", "-Wl,-e,reset", "-fno-strict-aliasing"]
        _cross_compile(folder, source + data + FIRMWARE, chip, *flags)
        board = ["-M", CHIPS[chip][1], "-semihosting", "-display", "none", "-nodefaults"]
        command("qemu-system-arm", *board, "-kernel", "main.elf", folder=folder)
        return np.fromfile(Path(folder, "answers"), np.int32)


class Host:
    """The source, compiled for this machine and called on many rows at once."""

    def __init__(self, source: str, dtype: str = "float32", *flags: str) -> None:
        self.dtype = dtype
        loops = f"""
void predict_all(const {C_TYPES[dtype]} *x, long rows, long width, double *out)
{{ for (long i = 0; i < rows; i++) out[i] = model_predict(x + i * width); }}
#ifdef MODEL_N_SCORES
void score_all(const {C_TYPES[dtype]} *x, long rows, long width, void *out)
{{ for (long i = 0; i < rows; i++) model_scores(x + i * width, out + 4 * i * MODEL_N_SCORES); }}
#endif
"""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "main.c").write_text(source + loops)
            options = ["-O2", "-shared", "-fPIC", *flags]
            command("gcc", *options, "main.c", "-lm", "-o", "main.so", folder=folder)
            self.library = ctypes.CDLL(f"{folder}/main.so")

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self._call(self.library.predict_all, x, np.empty(len(x)))

    def scores(self, x: np.ndarray, count: int) -> np.ndarray:
        kind = np.float32 if self.dtype == "float32" else np.int32
        return self._call(self.library.score_all, x, np.empty((len(x), count), kind))

    def _call(self, function, x: np.ndarray, out: np.ndarray) -> np.ndarray:
        x = np.ascontiguousarray(x, self.dtype)
        function(x.ctypes, *map(ctypes.c_long, x.shape), out.ctypes)
        return out
