"""The runbooks of docs/recovery.md."""

import json
import pathlib
import re
import shlex
import subprocess

PAGE = pathlib.Path(__file__).parents[2] / "docs/recovery.md"


def follow(service, heading, after=lambda words: None, **placeholders):
    """Runs the berthctl commands of a runbook, and returns what each has printed. `after` gets each
    command once it has run."""
    section = PAGE.read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    outputs = []
    for line in re.findall(r"^ *berthctl ([^#\n]*)", section, re.MULTILINE):
        assert "/dev/" not in line, "a device in a runbook has to be a placeholder"
        words = [placeholders.get(word, word) for word in shlex.split(line)]
        if words[0] != "init":
            command = service.berthctl(*words, "--json")
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, f"{line}: {done.stdout} {done.stderr}"
            outputs.append(json.loads(done.stdout or "null"))
            after(words)
    return outputs
