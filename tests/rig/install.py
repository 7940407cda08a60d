"""Install the pinned harnesses inside the checkout: `python -m tests.rig.install`."""

import fcntl
import json
import shutil
import subprocess
import sys

from tests.rig.pinned import PINNED, PREFIX, STAMP, is_installed

INSTALL_SECONDS = 1200  # About a gigabyte, on a slow line.


def main() -> int:
    PREFIX.mkdir(parents=True, exist_ok=True)
    with (PREFIX / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_installed():
            if not shutil.which("npm"):
                print("The harnesses need npm. Install Node.js 26 or later, then retry.", file=sys.stderr)
                return 1
            STAMP.unlink(missing_ok=True)
            manifest = {"private": True, "engines": {"node": ">=26"}, "dependencies": dict(PINNED.values())}
            (PREFIX / "package.json").write_text(json.dumps(manifest, indent=2))
            npm = ["npm", "install", "--engine-strict", "--no-audit", "--no-fund", "--no-package-lock"]
            if status := subprocess.call(npm, cwd=PREFIX, timeout=INSTALL_SECONDS):
                return status
            STAMP.write_text(json.dumps(PINNED))
    print("Installed:", ", ".join(f"{package} {version}" for package, version in PINNED.values()))
    return 0


if __name__ == "__main__":
    sys.exit(main())
