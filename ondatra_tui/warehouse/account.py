"""The account of one load: what became of each row of the result."""

from typing import NamedTuple

from ondatra_tui.results import Note, NoteKind
from ondatra_tui.text import counted


class Account(NamedTuple):
    """Row counts that add up to the result's rows. Each part but `loaded` and `stored` gets a note."""

    loaded: int = 0
    stored: int = 0
    """The table holds exactly these rows already."""
    repeated: int = 0
    """Copies of another row of the result, with the same unique key."""
    differing: int = 0
    """An append has their key already, with other values."""
    older: int = 0
    """A merge has their key already, with a later cursor value."""
    inexact: int = 0
    """A keyless append took them for stored rows that are not exactly equal."""
    skipped: int = 0
    """They lie at or below the cursor value that --forward-only took as loaded."""

    def notes(self, cursor: str | None = None, loaded_up_to: str | None = None) -> tuple[Note, ...]:
        """One note for each reason why rows were left out."""
        texts = (
            (self.repeated, f"ignored {counted(self.repeated, 'identical row')} repeating a @unique_key in the result"),
            (self.differing, f"ignored {counted(self.differing, 'differing row')} whose key is stored already"),
            (self.older, f"ignored {counted(self.older, 'row')} older than the stored one, by {cursor}"),
            (
                self.inexact,
                f"took {counted(self.inexact, 'row')} as stored already, "
                "though differing by float noise or in a column that was added or is lacking",
            ),
            (
                self.skipped,
                f"takes all up to {cursor} = {loaded_up_to} as loaded, which skips {counted(self.skipped, 'row')}",
            ),
        )
        return tuple(Note(NoteKind.ROWS, text, rows) for rows, text in texts if rows)
