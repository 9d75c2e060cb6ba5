"""Reads the examples out of the manual, and runs its shell commands as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

from discovery_controller.testing import find_program
from e2e.harness.manifests import ROOT

NEEDS = "# Needs "


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def examples(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), flags=re.MULTILINE | re.DOTALL)


def script(name, words):
    """The one shell block of a page that has these words."""
    [found] = [block for block in examples(name, "sh") if words in block]
    return found


def run_script(text, directory, environment, *, python=sys.executable, **placeholders):
    """Returns its output. A line that says what it needs is left out."""
    text = "\n".join(line for line in text.splitlines() if NEEDS not in line)
    for name, value in placeholders.items():
        text = re.sub(rf"\b{name}\b", value, text)
    programs = [python, *map(find_program, ("kubectl", "helm", "crane"))]
    path = os.pathsep.join([*(str(Path(each).parent) for each in programs), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", text],
        cwd=directory,
        env={**environment, "PATH": path},
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert done.returncode == 0, f"{text}\n{done.stdout}{done.stderr}"
    return done.stdout
