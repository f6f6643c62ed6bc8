import re
from pathlib import Path


def test_every_example_runs(tmp_path, monkeypatch):
    page = Path(__file__).parents[1] / "docs/python.md"
    examples = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert len(examples) >= 4
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples:
        exec(example, names)
