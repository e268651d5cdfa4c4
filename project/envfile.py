"""The .env file: read it however it was saved, and keep generated secrets beside it."""

import io
import json
import os
import re
import secrets
from pathlib import Path

import environ
from django.core.exceptions import ImproperlyConfigured

# After a space and outside quotes, as in a shell.
COMMENT = re.compile(r"""^(\s*"[^"]*"|\s*'[^']*'|.*?)(\s+#.*|\s*)$""")


def load(path: Path) -> None:
    """Add the file's variables to the environment. A blank one counts as unset."""
    lines = []
    for line in read(path).splitlines():
        name, _, value = line.partition("=")
        if value := COMMENT.sub(r"\1", value).strip():
            lines.append(f"{name.strip()}={value}")
    environ.Env.read_env(io.StringIO("\n".join(lines)))


def secret(path: Path, name: str, *, strength: int) -> str:
    """Return the variable, which is generated from ``strength`` bytes and saved if unset."""
    if not os.environ.get(name):
        os.environ[name] = secrets.token_hex(strength)
        lines = [*read(path).splitlines(), f"{name}={os.environ[name]}", ""]
        path.touch()
        path.chmod(0o600)
        path.write_text("\n".join(lines), encoding="utf-8")
    return os.environ[name]


def read(path: Path) -> str:
    content = path.read_bytes() if path.exists() else b""
    try:
        # Notepad may write a byte order mark, and PowerShell writes UTF-16.
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise ImproperlyConfigured(f"{path} is not Unicode text. Save it as UTF-8.") from None
