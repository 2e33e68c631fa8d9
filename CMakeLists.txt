cmake_minimum_required(VERSION 3.28)

project(BrainTumorSeg)

# A placeholder until the repository is public; BrainTumorSeg.json holds the only other copy.
set(REPOSITORY_URL "https://example.invalid/SlicerBrainTumorSeg")

set(EXTENSION_HOMEPAGE "${REPOSITORY_URL}")
set(EXTENSION_CONTRIBUTORS "The BrainTumorSeg contributors")
set(EXTENSION_DESCRIPTION "Segments, measures and validates brain tumours in MRI, offline and without a GPU. For research only.")
set(EXTENSION_ICONURL "${REPOSITORY_URL}/raw/main/BrainSparseSeg/Resources/Icons/BrainSparseSeg.png")
set(EXTENSION_SCREENSHOTURLS "${REPOSITORY_URL}/raw/main/docs/images/brain-sparse-seg.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(BrainSparseSeg)
add_subdirectory(SpectralTumorSeg)
add_subdirectory(StapleValidation)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
