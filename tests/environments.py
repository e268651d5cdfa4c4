"""Further virtual environments, for clients and peers that cannot share ours."""

import fcntl
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / ".cache" / "environments"


def environment(name, *requirements, python=sys.executable):
    """Return the Python of an environment that holds ``requirements`` (arguments to pip).

    It is kept between runs, and made anew when the requirements change.
    """
    CACHE.mkdir(parents=True, exist_ok=True)
    folder = CACHE / name
    receipt = folder / "requirements.txt"
    wanted = "\n".join(map(str, requirements))
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (receipt.exists() and receipt.read_text() == wanted):
            create(folder, *requirements, python=python)
            receipt.write_text(wanted)
    return folder / "bin" / "python"


def create(folder, *requirements, python=sys.executable):
    """Make a fresh environment in ``folder``, and return its Python."""
    uv("venv", "--clear", "--no-project", "--python", python, folder)
    uv("pip", "install", "--python", folder, *requirements)
    return folder / "bin" / "python"


def uv(*arguments):
    command = [sys.executable, "-m", "uv", "--quiet", *map(str, arguments)]
    subprocess.run(command, cwd=ROOT, check=True)
