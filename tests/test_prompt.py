import pytest
from prompt_toolkit import application, document, input, output

from lqac_jobs import prompt


@pytest.mark.parametrize(
    ("line", "completed"),
    [
        ("member_of value 'european u", "member_of value 'European Union'"),
        ("(bord", "(borders"),
        ("'Sri Lanka' an", "'Sri Lanka' and"),
        ("{Peru, sri", "{Peru, 'Sri Lanka'"),
    ],
)
def test_names_are_completed_and_quoted(line, completed, world):
    completer = prompt.NameCompleter(world.knowledge.whole.names)
    found = completer.get_completions(document.Document(line), None)
    assert completed in [line[: own.start_position] + own.text for own in found]


def test_lines_are_read_and_remembered(world, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with (
        input.create_pipe_input() as keys,
        application.create_app_session(keys, output.DummyOutput()),
    ):
        keys.send_text("Romance\n\nquit\n")
        assert list(prompt.questions(world.knowledge.whole.names)) == ["Romance"]
    assert "+Romance" in (tmp_path / "lqac-jax/history").read_text()
