# Written by `python -m Testing.cmake_lists`. Slicer packages only the files that are listed.
set(MODULE_NAME SpectralTumorSeg)

set(MODULE_PYTHON_SCRIPTS
  SpectralTumorSeg.py
  spectral_tumor_panel/__init__.py
  spectral_tumor_panel/adding.py
  spectral_tumor_panel/alone.py
  spectral_tumor_panel/controls.py
  spectral_tumor_panel/job.py
  spectral_tumor_panel/logic.py
  spectral_tumor_panel/points.py
  spectral_tumor_panel/preview.py
  )

set(MODULE_PYTHON_RESOURCES
  Resources/Icons/SpectralTumorSeg.png
  Resources/UI/SpectralTumorSeg.ui
  )

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
