"""What `shardsim plot` and `shardsim report` run, once they have read their command line.

Usage: plot FILE FOLDER FORMAT... | report FILE PAGE
"""

from __future__ import annotations

import os
import resource
import subprocess
import sys
from pathlib import Path

try:
    import vl_convert

    from shardsim.errors import InputError
    from shardsim.pictures.charts import charts
    from shardsim.pictures.page import page, vega_lite_version
    from shardsim.results import damage_reported, load
except ModuleNotFoundError as missing:
    sys.exit(
        f"error: pictures need the Python package {missing.name}, which {sys.executable} "
        "lacks. Use tools/shardsim, which sets it up, or: pip install altair vl-convert-python "
        "h5py pandas"
    )


def _write(path: Path, content: bytes) -> None:
    """Under a temporary name first, so that a failure leaves an earlier file as it was."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    target = path.resolve()
    temporary = target.with_name(f".shardsim-{os.getpid()}.tmp")
    try:
        temporary.write_bytes(content)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
    print(path)


def _check_address_space() -> None:
    """V8, which vl-convert draws with, reserves many GiB of addresses and aborts without them."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit == resource.RLIM_INFINITY:
        return
    trial = "import vl_convert; vl_convert.vega_to_svg({})"
    if subprocess.run([sys.executable, "-c", trial], capture_output=True, check=False).returncode:
        raise OSError(
            f"the renderer reserves more addresses than `ulimit -v` allows ({limit / 2**30:.1f} GiB), "
            "though it uses few. Lift that limit, plot the file on another machine, or use "
            "`shardsim report`, whose charts your browser draws"
        )


def plot(source: str, folder: str, *formats: str) -> None:
    result = load(source)
    with damage_reported(source, KeyError):
        specs = {name: chart.to_dict(validate=False) for name, chart in charts(result).items()}
    _check_address_space()
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder '{folder}': {error.strerror}") from error
    version = vega_lite_version()
    for name, spec in specs.items():
        for kind in formats:
            if kind == "png":
                content = vl_convert.vegalite_to_png(spec, version, scale=1.5)
            elif kind == "pdf":
                content = vl_convert.vegalite_to_pdf(spec, version)
            else:
                content = vl_convert.vegalite_to_svg(spec, version).encode()
            _write(Path(folder, f"{name}.{kind}"), content)


def report(source: str, target: str) -> None:
    result = load(source)
    with damage_reported(source, KeyError):
        html = page(result, Path(source).name)
    _write(Path(target), html.encode(errors="replace"))


def main(command: str, *arguments: str) -> int:
    try:
        (plot if command == "plot" else report)(*arguments)
    except MemoryError:
        print("error: out of memory while drawing; raise `ulimit -v`", file=sys.stderr)
        return 1
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
