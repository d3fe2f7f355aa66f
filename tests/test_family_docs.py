import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parent.parent / "docs"
EXAMPLES = [
    pytest.param(code, id=f"{page}-{number}")
    for page in ("fuzzy.md", "family.md")
    for number, code in enumerate(
        re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    )
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("code", EXAMPLES)
def test_each_example_runs_alone(code, capsys):
    exec(code, {})
    assert capsys.readouterr().out
