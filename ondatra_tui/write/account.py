"""Counts what became of each row of a result in one incremental load."""

from typing import NamedTuple

from ondatra_tui.results import Note, NoteKind
from ondatra_tui.text import pluralize
from ondatra_tui.write.staging import Staged


class Account(NamedTuple):
    """Row counts that add up to the result's rows. Each part but `loaded` and `stored` gets a note."""

    loaded: int = 0
    stored: int = 0  # rows that the table already holds exactly
    repeated: int = 0  # copies of another row of the result, with the same unique key
    differing: int = 0  # rows whose key an append already has, with other values
    older: int = 0  # rows whose key a merge already has, with a later cursor value
    inexact: int = 0  # rows that a keyless append matched to stored rows that are not exactly equal
    skipped: int = 0  # rows at or below the cursor value that --forward-only took as loaded

    def with_dropped(self, result: Staged) -> "Account":
        """With the rows that were taken out of the result because they repeated a key."""
        return self._replace(repeated=result.repeats, older=self.older + result.superseded)

    def notes(self, cursor: str | None = None, watermark: str | None = None) -> tuple[Note, ...]:
        texts = (
            (
                self.repeated,
                f"ignored {pluralize(self.repeated, 'identical row')} repeating a @unique_key in the result",
            ),
            (self.differing, f"ignored {pluralize(self.differing, 'differing row')} whose key is stored already"),
            (self.older, f"ignored {pluralize(self.older, 'row')} older than the stored one, by {cursor}"),
            (
                self.inexact,
                f"took {pluralize(self.inexact, 'row')} as stored already, "
                "though differing by float noise or in a column that was added or is lacking",
            ),
            (
                self.skipped,
                f"takes all up to {cursor} = {watermark} as loaded, which skips {pluralize(self.skipped, 'row')}",
            ),
        )
        return tuple(Note(NoteKind.ROWS, text, rows) for rows, text in texts if rows)
