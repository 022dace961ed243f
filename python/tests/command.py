"""The command that the wheel installs, with which the functions must agree."""

import shutil
import subprocess
import sysconfig

COMMAND = shutil.which("rewrite", path=sysconfig.get_path("scripts")) or "the wheel installed no command"


def rewrite(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([COMMAND, *arguments], capture_output=True, encoding="utf-8", check=False)
