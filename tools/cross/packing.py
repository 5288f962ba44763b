"""Wheels and archives of what was built for a target, and the programs that try them."""

import shutil
import tempfile
from pathlib import Path

from pytfc.cli.install import copy_tree
from tools.cross.common import DIST, ROOT, only, run

MODULES = sorted(path.parent.name for path in ROOT.glob("c_api/modules/*/module.cmake"))
C_EXAMPLE = ROOT / "examples/c/run_model.c"
TRIAL = Path(__file__).with_name("trial.py")


def pack(package: Path, platform: str, archive_name: str, archive_format: str) -> tuple[Path, Path]:
    """Puts a wheel and an archive of the C library into dist/."""
    DIST.mkdir(exist_ok=True)
    shutil.copy(ROOT / "pytfc/ops.pyi", package)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        run(
            "pyproject-build",
            "--no-isolation",
            "--outdir",
            work,
            ROOT,
            cwd=work,
            env={"PYTFC_PREBUILT": str(package)},
        )
        run("wheel", "tags", "--remove", f"--platform-tag={platform}", only(work, "*.whl"))
        wheel = Path(shutil.copy(only(work, "*.whl"), DIST))
        shutil.copy(only(work, "*.tar.gz"), DIST)
        copy_tree(package / "_native", work / "archive")
        shutil.copy(ROOT / "LICENSE", work / "archive")
        base = DIST / f"libtensorflow-pytfc-{wheel.name.split('-')[1]}-cpu-{archive_name}"
        archive = shutil.make_archive(str(base), archive_format, work / "archive", owner="root", group="root")
    return wheel, Path(archive)


def require_scores(printed: str) -> None:
    if "scores [1, 10]" not in printed:
        raise SystemExit(f"The C program gave no scores:\n{printed}")


def report(*paths: Path) -> None:
    for path in paths:
        print(f"{path.stat().st_size / 1e6:6.1f} MB  {path.relative_to(ROOT)}")
