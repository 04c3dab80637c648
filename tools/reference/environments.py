"""Installs the releases that a scenario names, from PyPI.

Each release of PyTorch gets a virtual environment. Every other library goes into a folder of its
own for each release, and a job puts the folders that it needs on PYTHONPATH.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("SHARDSIM_REFERENCE_CACHE", "~/.cache/shardsim/reference")).expanduser()
NEWEST = {
    "torch": "2.16.0",
    "transformers": "5.27.1",
    "peft": "0.22.0",
    "accelerate": "1.16.0",
    "deepspeed": "0.20.3",
    "trl": "1.21.0",
}
# What the libraries that are installed without their dependencies import.
# Later releases of datasets do not work with the huggingface_hub of transformers 4.
SUPPORT = ["datasets==4.4.1", "einops", "hjson", "msgpack", "ninja", "numpy", "packaging", "psutil", "py-cpuinfo",
           "pydantic", "pyyaml", "rich", "setuptools", "torchvision", "tqdm", "wheel"]  # fmt: skip
# Models from outside transformers, which only fake tensors run.
OTHER_MODELS = {"diffusers": "0.43.0", "monai": "1.6.2", "timm": "1.0.32"}

# The setup.py of DeepSpeed 0.16 and before compiles TorchScript, which later PyTorch lacks.
WITHOUT_TORCHSCRIPT = """
import importlib.util
if importlib.util.find_spec("torch"):
    import torch
    torch.jit.script = lambda function: function
"""


@dataclass(frozen=True)
class Environment:
    python: Path
    variables: dict[str, str]


def requirement(library: str, version: str) -> str:
    """`2.4` stands for the last release of that series."""
    return f"{library}=={version}" if version.count(".") > 1 else f"{library}=={version}.*"


def run(*command: str | Path, **variables: str) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | variables)


def install(python: Path, *arguments: str | Path, **variables: str) -> None:
    run(sys.executable, "-m", "uv", "pip", "install", "--quiet", "--system-certs", "--python", python,
        *arguments, DS_ACCELERATOR="cpu", **variables)  # fmt: skip


def with_torch(version: str) -> Path:
    folder = CACHE / f"torch-{version}"
    python = folder / "bin/python"
    if not (folder / "installed").exists():
        print(f"Installing torch {version} into {folder}", file=sys.stderr)
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        install(python, requirement("torch", version), *SUPPORT)
        # Some releases of DeepSpeed import Triton if it is there, and it fails without a GPU.
        run(sys.executable, "-m", "uv", "pip", "uninstall", "--quiet", "--python", python, "triton")
        (folder / "installed").touch()
    return python


def library_folder(python: Path, library: str, version: str) -> Path:
    folder = CACHE / f"{library}-{version}"
    if not (folder / "installed").exists():
        # The others depend on PyTorch, which would be installed a second time.
        # DeepSpeed's setup.py imports it too.
        alone = (
            []
            if library in ("transformers", "diffusers")
            else ["--no-deps", "--no-build-isolation"]
        )
        with tempfile.TemporaryDirectory() as hooks:
            Path(hooks, "sitecustomize.py").write_text(WITHOUT_TORCHSCRIPT)
            install(
                python,
                "--target",
                folder,
                *alone,
                requirement(library, version),
                PYTHONPATH=hooks if library == "deepspeed" else "",
            )
        (folder / "installed").touch()
    return folder


def counting_device(python: Path) -> Path:
    """Compiles counting/device.cpp against this environment's PyTorch."""
    source = HERE / "counting/device.cpp"
    digest = hashlib.sha256(source.read_bytes()).hexdigest()[:12]
    built = python.parents[1] / f"device-{digest}.so"
    if not built.exists():
        ask = "import torch; print(int(torch.compiled_with_cxx11_abi()), torch.__path__[0])"
        abi, torch = subprocess.check_output([python, "-c", ask], text=True).strip().split(" ", 1)
        run("c++", "-std=c++20", "-O1", "-shared", "-fPIC", f"-D_GLIBCXX_USE_CXX11_ABI={abi}",
            "-isystem", f"{torch}/include", source, f"-L{torch}/lib", "-lc10", "-ltorch_cpu",
            "-o", built)  # fmt: skip
    return built


def environment(versions: dict[str, str], with_device: bool) -> Environment:
    """`versions` has an entry for each library of NEWEST."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        python = with_torch(versions["torch"])
        folders = [library_folder(python, *pin) for pin in versions.items() if pin[0] != "torch"]
        if not with_device:
            folders += [library_folder(python, *pin) for pin in OTHER_MODELS.items()]
        variables = {
            "PYTHONPATH": os.pathsep.join(
                map(str, [HERE.parent, HERE.parent / "python", *folders])
            ),
            "OMP_NUM_THREADS": "1",
            "HF_HUB_OFFLINE": "1",
        }
        if with_device:
            variables["COUNTING_DEVICE"] = str(counting_device(python))
    return Environment(python, variables)
