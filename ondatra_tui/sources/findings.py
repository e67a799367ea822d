"""What files were found to hold, and its cache on disk. The cache has no values, and losing it costs only time."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from ondatra_tui.hashing import digest
from ondatra_tui.project.files import FileStamp

Remarks = dict[str, dict[str, str]]
"""What is known of single files, by subject and then by path."""


class Shape(msgspec.Struct, omit_defaults=True):
    """The findings on a column, on a part of a nested one, or on whole rows."""

    forms: dict[str, str] = {}
    """The forms of its values, each with a file that has such a value."""
    fields: dict[str, "Shape"] = {}
    items: "Shape | None" = None  # of its lists
    advice: str = ""

    @classmethod
    def union(cls, shapes: Collection["Shape"]) -> "Shape":
        """The findings of all these shapes. Each form keeps the first file that is named for it."""
        forms: dict[str, str] = {}
        fields = defaultdict(list)
        for shape in shapes:
            forms |= {form: path for form, path in shape.forms.items() if form not in forms}
            for name, field in shape.fields.items():
                fields[name].append(field)
        items = [shape.items for shape in shapes if shape.items]
        return cls(forms, {name: cls.union(own) for name, own in fields.items()}, cls.union(items) if items else None)

    def walk(self, name: str = "") -> Iterator[tuple[str, "Shape"]]:
        """This shape and all that are nested in it, with their dotted names."""
        yield name, self
        for key, field in self.fields.items():
            yield from field.walk(f"{name}.{key}" if name else key)
        if self.items:
            yield from self.items.walk(name)

    def outline(self) -> tuple[object, ...]:
        """The findings without their files, for comparing."""
        fields = tuple((name, shape.outline()) for name, shape in self.fields.items())
        return frozenset(self.forms), fields, self.items and self.items.outline(), self.advice


class Batch(msgspec.Struct, omit_defaults=True):
    """Files with the same columns, and the findings on all their rows together."""

    paths: list[str]
    shape: Shape
    """Its fields are the columns. It has no forms if the files have no rows."""
    layout: dict[str, str] = {}  # the options that say where rows and fields begin


class Findings(msgspec.Struct):
    """The findings on the files of one read."""

    edition: str
    stamps: dict[str, FileStamp]
    batches: list[Batch]
    remarks: Remarks

    @classmethod
    @contextmanager
    def cached(cls, path: Path, edition: str, stamps: Mapping[str, FileStamp]) -> Iterator["Findings"]:
        """Load what still holds for files with these stamps, and save it afterwards with what was added."""
        old, saved = cls(edition, {}, [], {}), b""
        with suppress(OSError, msgspec.DecodeError):
            old = msgspec.json.decode(saved := path.read_bytes(), type=cls)
        same = {name for name, stamp in old.stamps.items() if stamps.get(name) == stamp and old.edition == edition}
        findings = cls(edition, dict(stamps), [], defaultdict(dict))
        for batch in old.batches:
            # A finding may not hold for the other files once the file that it was made in has changed or gone.
            witnesses = {name for _, shape in batch.shape.walk() for name in shape.forms.values() if name}
            if witnesses <= same and (paths := [name for name in batch.paths if name in same]):
                findings.batches.append(Batch(paths, batch.shape, batch.layout))
        known = findings.examined
        for subject, said in old.remarks.items():
            findings.remarks[subject] = {name: remark for name, remark in said.items() if name in known}
        try:
            yield findings
        finally:
            with suppress(OSError, UnicodeError):
                if (encoded := msgspec.json.encode(findings)) != saved:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(encoded)

    @property
    def examined(self) -> set[str]:
        return {path for batch in self.batches for path in batch.paths}

    def complete(self, examine: Callable[[list[str]], Iterable[Batch]]) -> None:
        """Examine the new files. Batches with equal findings become one, so that many deliveries leave few."""
        new = self.stamps.keys() - self.examined
        # The largest comes first, and not the oldest, which would be the first to be archived.
        added = examine(sorted(new, key=lambda path: (-self.stamps[path][0], digest(path)))) if new else ()
        merged: dict[object, Batch] = {}
        for batch in [*self.batches, *added]:
            first = merged.setdefault((batch.shape.outline(), *batch.layout.items()), batch)
            if first is not batch:
                first.paths += batch.paths
        self.batches = list(merged.values())
