"""`--report`: a line of JSON for each job, written as it ends."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tiletool.batch.outcomes import Outcome
from tiletool.errors import UsageError
from tiletool.formats.registry import STANDARD_STREAM


class Report:
    def __init__(self, name: str, is_preview: bool, print_line: Callable[[str], None]) -> None:
        self.name, self.is_printed, self._is_preview = name, name == STANDARD_STREAM, is_preview
        self._print_line = print_line
        if self.is_printed:
            return
        try:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            self._descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o666)
        except OSError as error:
            raise UsageError(f"--report {name} cannot be written: {error.strerror}. Choose another name.") from None

    def add(self, outcome: Outcome) -> None:
        entry = _entry(outcome) | ({"exists": outcome.job.has_output} if self._is_preview else {})
        members = [entry | {"input": path, "index": index} for index, path in enumerate(outcome.stacked)]
        line = "\n".join(json.dumps(each, allow_nan=False) for each in members or [entry])
        if self.is_printed:
            self._print_line(line)
            return
        data = f"{line}\n".encode()
        while data:
            data = data[os.write(self._descriptor, data) :]


def _entry(outcome: Outcome) -> dict[str, Any]:
    job, facts = outcome.job, outcome.facts

    def fact(name: str) -> Any:
        """A list, or for several tensors a list by the name of each."""
        values = {each.tensor: getattr(each, name) for each in facts}
        return values if len(values) > 1 else next(iter(values.values()), None)

    entry = {"input": job.input} | ({} if job.tensor is None else {"tensor": job.tensor})
    return {
        **entry,
        "output": job.output or None,
        "status": "failed" if outcome.errors else "skipped" if outcome.is_skipped else "ok",
        "error": "\n".join(outcome.errors) or None,
        "warnings": outcome.warnings,
        "device": outcome.device,
        **{name: fact(name) for name in ("input_shape", "output_shape")},
        **{name: fact(name) for name in ("scale", "offset") if facts and facts[0].scale is not None},
    }
