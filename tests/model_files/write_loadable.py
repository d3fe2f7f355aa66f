"""Rewrites the loadable files of the present version, while no release has written that.

PYTHONPATH=tests python tests/model_files/write_loadable.py
"""

import warnings
from pathlib import Path

import numpy as np
from stages import FORMS
from synthetic_streams import any_stream

from leanmargin import load
from leanmargin.export._loadable import VERSION, loadable_program, write_loadable

FOLDER = Path(__file__).parent / f"loadable-{VERSION}"
TABLES = "centres guarded laplacian novelty owned packed pair rescaled signed soft targets"

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    programs = {name: loadable_program(FORMS[name], input_scale=(1e-4,)) for name in TABLES.split()}
    programs["window"] = loadable_program(any_stream(rng, 64, "all"))
    programs["recording"] = loadable_program(any_stream(rng, None, "all"))
    programs["filters"] = loadable_program(any_stream(rng, 48, filters=(1, 12)))
    programs["events"] = loadable_program(load(FOLDER.parent / "format-3/events.json").predictor_)
    for name, program in programs.items():
        (FOLDER / f"{name}.bin").write_bytes(write_loadable(program))
