"""Running the `sparktfrecord` command in this process."""

from typer.testing import CliRunner

from sparktfrecord.cli import app


def run(*arguments, code=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stdout if code == 0 else result.output
