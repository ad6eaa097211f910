"""What asking a model has used, in tokens and in billed requests to the archive."""

from pydantic import BaseModel


class Cost(BaseModel):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    """Counted in `input_tokens` too."""
    output_tokens: int = 0
    billed_searches: int = 0
    billed_fetches: int = 0

    def add(self, other: "Cost") -> None:
        for name in Cost.model_fields:
            setattr(self, name, getattr(self, name) + getattr(other, name))

    def tokens_in_words(self) -> str:
        cached = f"cached input {self.cached_input_tokens:,}"
        return f"in {self.input_tokens:,}, out {self.output_tokens:,} ({cached})"

    def bill_in_words(self) -> str:
        return f"searches {self.billed_searches:,}, fetches {self.billed_fetches:,}"
