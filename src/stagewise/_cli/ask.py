"""The command `ask`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stagewise._asking.options import AskOptions
from stagewise._cli.commands import Command
from stagewise._cli.output import say

if TYPE_CHECKING:
    from stagewise._asking.ask import Answer


def ask(options: AskOptions) -> object:
    """Ask the model of a run, and show the file and line that support its reply, or say that none does."""
    from stagewise._asking.ask import Answerer

    answer_to = Answerer(options)
    if options.question is not None:
        answer = answer_to(options.question)
        _say_answer(answer)
        return answer

    answers = []
    for question in _typed_questions():
        answers.append(answer_to(question))
        _say_answer(answers[-1])
        say()
    return {"answers": answers}


def _typed_questions() -> Iterator[str]:
    """Yield each line of standard input that has text. At a terminal, ask for it first."""
    if sys.stdin.isatty():
        say("Type a question, and press Enter. Ctrl-D ends.", style="dim", error=True)
    for line in sys.stdin:
        if line.strip():
            yield line.strip()


def _say_answer(answer: "Answer") -> None:
    from stagewise._asking.ask import support_warnings
    from stagewise._phrasing import place_in_file

    for line in answer.reply.splitlines():
        say(line, style="bold")
    for source in answer.sources:
        say(f"Source: {place_in_file(source.file, source.line, source.section)}", wrap=False)
        if source.text != answer.reply:
            say(f"  {' '.join(source.text.split())}", style="dim")
    for warning in support_warnings(answer):
        say(warning, style="yellow")


ASK = Command(
    ask,
    summary="Ask a tuned model, and see the source of its reply.",
    examples=['taught "Who approves refunds?"', "taught"],
)
