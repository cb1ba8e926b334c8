"""The manual's examples do what they say."""

import re

from support.basics import ROOT


def test_the_examples_run(server, capsys):
    pages = (ROOT / "docs/python.md").read_text() + (ROOT / "clients/python/README.md").read_text()
    for example in re.findall(r"```python\n(.*?)```", pages, re.DOTALL):
        exec(example, {})
    assert capsys.readouterr().out.split() == ["42", "destroyed", "True", "a", "b", "0", "42"]
