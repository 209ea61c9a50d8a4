"""`--report`: a line of JSON for each job, written as it ends."""

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tiletool.batch.outcomes import Outcome
from tiletool.batch.records import write_line
from tiletool.errors import UsageError


class Report(NamedTuple):
    name: str
    write: Callable[[str], None]
    is_preview: bool = False

    def add(self, outcome: Outcome) -> None:
        entry = _entry(outcome) | ({"exists": outcome.job.has_output} if self.is_preview else {})
        members = [
            entry | {"input": path, "index": index, "warnings": warnings}
            for index, (path, warnings) in enumerate(zip(outcome.stacked, outcome.warnings_by_member(), strict=True))
        ]
        self.write("\n".join(json.dumps(each, allow_nan=False) for each in members or [entry]))


def writer_of(name: str) -> Callable[[str], None]:
    try:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        return partial(write_line, os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o666))
    except OSError as error:
        raise UsageError(f"--report {name} cannot be written: {error.strerror}. Choose another name.") from None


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
        "warnings": list(outcome.warnings),
        "device": outcome.device,
        **{name: fact(name) for name in ("input_shape", "output_shape")},
        **{name: fact(name) for name in ("scale", "offset", "orientation") if facts and facts[0].scale is not None},
    }
