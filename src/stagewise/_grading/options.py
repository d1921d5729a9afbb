"""The option that chooses who grades."""

from typing import Annotated, ClassVar

from stagewise._options.base import Flag, Options, PathOption

MEASURING = "Measuring"


class Judging(Options):
    """What grades the replies."""

    heading: ClassVar[str] = MEASURING

    judge: Annotated[PathOption | None, Flag("MODEL")] = None
    """What grades the replies: an entailment model, a chat model, an OpenAI-style address, whose key is
    STAGEWISE_JUDGE_API_KEY, or none for no model. By default, a small entailment model."""
