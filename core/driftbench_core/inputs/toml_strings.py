"""Find the slips in TOML strings that its parser does not name, or reads as something else."""

import re
from pathlib import Path

from ..errors import DriftBenchError

# In a Windows path such as ".\news", TOML would read \n as a line break.
_TOKEN = re.compile(
    r"""\#[^\n]* | '{3}.*?'{3} | '[^'\n]*' | "{3}(?:\\.|[^\\])*?"{3}
    | "(?: [^"\\\n] | \\["\\] | \\[nrt](?!\w) | \\u[0-9a-fA-F]{4} | \\U[0-9a-fA-F]{8} )*+"
    | (?P<backslash> "[^"\n]*\\ ) | (?P<curly> [“”„‘’] ) | (?P<space> [^\S\x20\t\r\n] | \r(?!\n) )""",
    re.X | re.S,
)
_REMEDIES = {
    "backslash": "a backslash in double quotes starts an escape. Put a path in single quotes, as in 'C:\\data', "
    'and text with line breaks in """triple quotes"""',
    "curly": 'TOML does not take curly quotes. Type straight ones, as in "data"',
    "space": "TOML does not take a no-break space or a lone carriage return. Retype the spaces and line ends",
}


def check_strings(path: Path, text: str) -> None:
    for token in _TOKEN.finditer(text):
        if token.lastgroup:
            line = text.count("\n", 0, token.start()) + 1
            raise DriftBenchError(f"{path}, line {line}: {_REMEDIES[token.lastgroup]}.")
