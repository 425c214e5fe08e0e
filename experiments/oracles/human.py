"""A person at the terminal. Questions go to standard error; replies come from standard input."""

import sys
from collections.abc import Collection

from lqac_jax import vocabulary
from lqac_jax.learning import questions
from lqac_jobs import display
from lqac_jobs.oracles import wording

_ANSWERS = dict.fromkeys(("y", "yes"), True) | dict.fromkeys(("n", "no"), False)
_UNKNOWN = ("?", "d", "don't know", "dont know", "unknown")
_UNDO, _QUIT = ("u", "undo"), ("q", "quit")
_KEYS = "y yes, n no, ? don't know, u undo, q quit"
_SPOT_CHECKS = 5


def expert(names: vocabulary.Vocabulary) -> questions.Expert:
    """Asks in plain words. The end of the input is the same as quitting."""

    def ask(question: questions.Question) -> bool | None:
        display.say("")
        display.say(wording.sentence(question, names))
        reply = _reply(_KEYS, {*_ANSWERS, *_UNKNOWN, *_UNDO})
        if reply in _UNDO:
            raise questions.Withdraw
        return _ANSWERS.get(reply)

    def reconsider(conflict: questions.Conflict) -> None:
        answers = [(conflict.question, conflict.answer), *conflict.earlier.items()]
        display.say("")
        display.say(
            f"Answer 1 contradicts {'the others' if conflict.earlier else 'the known axioms'}:"
        )
        for number, (question, answer) in enumerate(answers, start=1):
            display.say(f"  {number}. {wording.answered(question, answer, names)}")
        numbers = [str(number) for number in range(1, len(answers) + 1)]
        reply = _reply("the number of the answer to take back, q quit", numbers)
        raise questions.Withdraw(answers[int(reply) - 1][0])

    return questions.Expert(ask, name="human", spot_checks=_SPOT_CHECKS, reconsider=reconsider)


def _reply(keys: str, allowed: Collection[str]) -> str:
    while True:
        print(f"[{keys}] ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not sys.stdin.isatty() or not line:
            display.say(line.strip())
        reply = line.strip().lower()
        if not line or reply in _QUIT:
            raise questions.Stop
        if reply in allowed:
            return reply
