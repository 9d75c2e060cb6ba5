"""Reads the examples out of the manual."""

import re

from e2e.harness.manifests import ROOT


def examples(page, language):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, flags=re.MULTILINE | re.DOTALL)
