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
    for line in answer.reply.splitlines():
        say(line, style="bold")
    for source in answer.sources:
        place = f"{source.file}, line {source.line}"
        say(f"Source: {place} ({source.section})" if source.section else f"Source: {place}", wrap=False)
        if source.text != answer.reply:
            say(f"  {' '.join(source.text.split())}", style="dim")
    if not answer.sources:
        say("Nothing in the data supports this reply.", style="yellow")
        return
    for sentence in answer.unsupported:
        say(f"Nothing in the data supports this part: {sentence}", style="yellow")


ASK = Command(
    ask,
    summary="Ask a tuned model, and see the source of its reply.",
    examples=['taught "Who approves refunds?"', "taught"],
)
