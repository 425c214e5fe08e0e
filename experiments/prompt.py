"""The interactive prompt of `lqac ask`, with history and completion of names."""

import bisect
import itertools
import os
import pathlib
import re
from collections.abc import Iterator

import prompt_toolkit
from prompt_toolkit import completion, document, history

from lqac_jax import expressions, vocabulary
from lqac_jobs import display

_MAX_COMPLETIONS = 50
# The last word of a line: a quoted name, closed or not, or a bare one.
_WORDS = re.compile(r"'(?:[^'\\]|\\.)*'?|[^\s(){},]+")


class NameCompleter(completion.Completer):
    """Completes keywords, ids and labels in any letter case, and quotes them where needed."""

    def __init__(self, names: vocabulary.Vocabulary) -> None:
        entries = {(word, word, "keyword") for word in expressions.KEYWORDS}
        for space in names:
            words = {*space.ids, *space.labels}
            entries |= {(word.casefold(), word, space.kind) for word in words}
        self._entries = sorted(entries)

    def get_completions(
        self, document: document.Document, complete_event: completion.CompleteEvent
    ) -> Iterator[completion.Completion]:
        line = document.text_before_cursor
        words = list(_WORDS.finditer(line))
        if not words or words[-1].end() < len(line):
            return
        typed = words[-1][0]
        prefix = re.sub(r"\\(.)", r"\1", typed.removeprefix("'")).casefold()
        start = bisect.bisect_left(self._entries, (prefix,))
        nearby = self._entries[start : start + _MAX_COMPLETIONS]
        for _, word, kind in itertools.takewhile(lambda own: own[0].startswith(prefix), nearby):
            text = word if kind == "keyword" else expressions.quote(word)
            yield completion.Completion(text, -len(typed), display.printable(word), kind)


def questions(names: vocabulary.Vocabulary) -> Iterator[str]:
    """The lines that the user types, until Ctrl-D or `quit`."""
    folder = pathlib.Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "lqac-jax")
    folder.expanduser().mkdir(mode=0o700, parents=True, exist_ok=True)
    session = prompt_toolkit.PromptSession[str](
        "? ",
        history=history.FileHistory(folder.expanduser() / "history"),
        completer=NameCompleter(names),
    )
    display.say("Type a query. Tab completes names; Ctrl-D leaves.")
    while True:
        try:
            line = session.prompt().strip()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        if line in ("quit", "exit"):
            return
        if line:
            yield line
