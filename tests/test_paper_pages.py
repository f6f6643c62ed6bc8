import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["exploration-paper", "patrol"])
def test_every_example_runs(name):
    examples = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[1] / f"docs/{name}.md").read_text(), re.DOTALL
    )
    assert examples
    exec("\n".join(examples), {})
