"""`--name`: an output's name within its folder."""

import os
import string
from typing import NamedTuple, Self

from tiletool.errors import InputError, UsageError

_EXAMPLE = {"stem": "a", "ext": "png", "size": "1", "width": 1, "height": 1}


class Template(NamedTuple):
    text: str
    fields: frozenset[str]

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            parts = string.Formatter().parse(text)
            fields = frozenset(
                f"{field}:{form}" if "{" in (form or "") else field for _, field, form, _ in parts if field is not None
            )
            if fields - _EXAMPLE.keys():
                raise ValueError(f"there is no {{{min(fields - _EXAMPLE.keys())}}}")
            (template := cls(text, fields)).filled(**_EXAMPLE)
        except (ValueError, LookupError) as error:
            known = ", ".join(f"{{{field}}}" for field in _EXAMPLE)
            raise UsageError(f"--name {text}: {str(error).rstrip('.')}. Make a relative name of {known}.") from None
        return template

    def filled(self, **values: object) -> str:
        name = self.text.format_map(values)
        if {"", os.curdir, os.pardir} & set(name.split(os.sep)):
            raise InputError(f"{name} is no file within the output folder.")
        return name
