"""OracleProto's questions. Its answers are letters, even where an option is a letter too."""

from typing import Any

from ...answers.options import letter
from ..cells import FileRow, options_in
from .interface import Publisher


class OracleProto(Publisher):
    name = "OracleProto"
    marks = ("event choice_type answer",)

    def outcome(self, row: FileRow, value: Any) -> Any:
        options = {letter(number): text for number, text in enumerate(options_in(row.get("options")))}
        letters = str(value).replace(",", " ").split()
        return [options[each] for each in letters] if letters and options.keys() >= {*letters} else value
