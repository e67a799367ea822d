"""A model that is fed by one CSV file, which each delivery overwrites."""

NAME = "s.e"
KEYLESS = ("kind: append", "incremental: ts")
KEYED = ("kind: append", "unique_key: id")
MERGE = ("kind: merge", "unique_key: id")
PARTITION = ("kind: partition", "group_key: day")


class Feed:
    def __init__(self, project, *directives, query="FROM 'e.csv'"):
        self.project = project
        self.directives = directives
        self.edit(query)

    def edit(self, query, *directives):
        self.directives = directives or self.directives
        self.project.model(NAME, query, *self.directives)

    def put(self, text):
        """Spaces stand for line ends: put("id,v 1,a 2,b")."""
        self.project.write("e.csv", text.replace(" ", "\n") + "\n")

    def load(self, text, *args):
        self.put(text)
        return self.run(*args)

    def run(self, *args):
        return self.project.run(NAME, *args)[NAME]

    def stored(self, columns="*"):
        return self.project.sql(f"SELECT {columns} FROM {NAME} ORDER BY ALL")

    def types(self):
        return {name: type_ for name, type_, *_ in self.project.sql(f"DESCRIBE {NAME}")}


def verdicts(line):
    return [check["status"] for check in line["checks"]]
