"""The project's own lint checks, each on a small tree that breaks its rule."""

import subprocess
import sys

import pytest

SPEC = 'extern const FrameworkSpec ddp_spec{\n    .name = "ddp"};\n'


def check(shardsim, script, files):
    for name, text in files.items():
        (shardsim.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (shardsim.folder / name).write_text(text)
    command = [sys.executable, shardsim.root / "tools/checks" / script, shardsim.folder]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.returncode, done.stderr


def test_an_include_against_the_flow_is_found(shardsim):
    files = {
        "sim/CMakeLists.txt": "shardsim_folder(base)\nshardsim_folder(engine USES base LINKS x)\n",
        "sim/base/a.hpp": '#include "sim/base/b.hpp"\n#include "sim/engine/c.hpp"\n',
    }
    assert check(shardsim, "includes.py", files) == (
        1,
        "sim/base/a.hpp:2: sim/base may not include sim/engine/c.hpp\n",
    )


@pytest.mark.parametrize(
    "code",
    [
        'if (says(value, "ddp")) {}',
        "if (strategy.framework == &ddp_spec) {}",
        "if (strategy.framework->name == wanted) {}",
        "if (wanted != scenario.strategy.framework->name) {}",
        'if (strategy.framework->name.starts_with("fsdp")) {}',
        "if (strategy.framework == &frameworks::default_for(8)) {}",
        "if (frameworks::position_of(*layout.framework) == 1) {}",
    ],
)
def test_asking_which_framework_runs_is_refused_outside_its_folders(shardsim, code):
    files = {"sim/frameworks/ddp.cpp": SPEC + code, "sim/import/tool.cpp": code}
    assert check(shardsim, "framework_identity.py", files) == (0, "")
    status, message = check(shardsim, "framework_identity.py", {"sim/job/a.cpp": "/*\n*/\n" + code})
    assert status == 1
    assert message.startswith("sim/job/a.cpp:3: ")


def test_asking_what_a_framework_does_is_allowed(shardsim):
    code = """// As under "ddp".
        if (traits_of(strategy).offloads && after.framework != before.framework) {
          print("use ddp or {}", strategy.framework->name);
        }"""
    files = {"sim/frameworks/ddp.cpp": SPEC, "sim/job/a.cpp": code}
    assert check(shardsim, "framework_identity.py", files) == (0, "")
