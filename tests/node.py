"""Programs from npm, and the Node that they need."""

import fcntl
import os
import subprocess
from pathlib import Path

CACHE = Path(__file__).resolve().parent.parent / ".cache" / "npm"


def install(name, *packages):
    """Return a folder that holds ``packages``. It is kept between runs."""
    folder = CACHE / name
    folder.mkdir(parents=True, exist_ok=True)
    receipt, wanted = folder / "installed.txt", "\n".join(packages)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (receipt.exists() and receipt.read_text() == wanted):
            command = ["npm", "install", "--silent", "--no-audit", "--prefix", folder, *packages]
            subprocess.run(command, check=True)
            receipt.write_text(wanted)
    return folder


def environment(*folders):
    """Return variables under which Node 24, and the programs in ``folders``, come first."""
    paths = [str(f / "node_modules" / ".bin") for f in (install("node", "node@24"), *folders)]
    return os.environ | {"PATH": os.pathsep.join([*paths, os.environ["PATH"]])}
