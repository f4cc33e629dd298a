# Read by find_package(Farside).
include(${CMAKE_CURRENT_LIST_DIR}/FarsideTargets.cmake)
# As -I, the headers come before those of an MPI, which may have a shmem.h of its own.
set_target_properties(Farside::farside Farside::static PROPERTIES IMPORTED_NO_SYSTEM ON SYSTEM OFF)
