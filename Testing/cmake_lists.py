"""Writes each module's CMakeLists.txt from the files in its folder: `python -m Testing.cmake_lists`."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = re.findall(r"add_subdirectory\((\w+)\)", (ROOT / "CMakeLists.txt").read_text(encoding="utf-8"))

_TEMPLATE = """\
# Written by `python -m Testing.cmake_lists`. Slicer packages only the files that are listed.
set(MODULE_NAME {module})

set(MODULE_PYTHON_SCRIPTS
{scripts}
  )

set(MODULE_PYTHON_RESOURCES
{resources}
  )

slicerMacroBuildScriptedModule(
  NAME ${{MODULE_NAME}}
  SCRIPTS ${{MODULE_PYTHON_SCRIPTS}}
  RESOURCES ${{MODULE_PYTHON_RESOURCES}}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${{MODULE_NAME}}.py)
endif()
"""


def files_of(module):
    folder = ROOT / module
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.name != "CMakeLists.txt")
    return sorted(
        path.as_posix() for path in paths if not any(part.startswith((".", "__pycache__")) for part in path.parts)
    )


def cmake_text(module):
    files = files_of(module)
    return _TEMPLATE.format(
        module=module,
        scripts="\n".join(f"  {name}" for name in files if name.endswith(".py")),
        resources="\n".join(f"  {name}" for name in files if not name.endswith(".py")),
    )


if __name__ == "__main__":
    for name in MODULES:
        (ROOT / name / "CMakeLists.txt").write_text(cmake_text(name))
