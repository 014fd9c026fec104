import json
from dataclasses import dataclass

from otelvoice._cli.main import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def words(self):
        """The output with one space for any run of white space, as lines are wrapped and padded."""
        return " ".join(self.out.split())


class Cli:
    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *arguments):
        code = main([str(argument) for argument in arguments])
        return Result(code, *self._capsys.readouterr())

    def records(self, *arguments):
        result = self("records", *arguments)
        assert result.code == 0, result.err
        return [json.loads(line) for line in result.out.splitlines()]

    def report(self, *arguments):
        return self.json("report", *arguments)

    def json(self, *arguments):
        result = self(*arguments, "--json")
        assert result.code == 0, result.err
        return json.loads(result.out)

    def error(self, *arguments):
        """The one line with which the command refuses."""
        result = self(*arguments)
        assert (result.code, result.out) == (2, "")
        (line,) = result.err.splitlines()
        return line


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
