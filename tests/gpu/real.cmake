# Device code is compiled wherever nvcc is found. The tests here are those of `make test-gpu`.

# real_test(NAME [ENV ...] COMMAND ...)
function(real_test name)
  cmake_parse_arguments(PARSE_ARGV 1 real "" "" "ENV;COMMAND")
  farside_test(gpu.real.${name} COMMAND gpu_present ${real_COMMAND} ENV ${real_ENV}
    LABELS real-gpu no-sanitizer TIMEOUT 60)
endfunction()

set(pair ${oshrun} -n 2)
foreach(way direct agent)
  foreach(name regions transfers streams shmem)
    real_test(${name}.${way} ENV ${way_${way}} COMMAND ${pair} $<TARGET_FILE:gpu_${name}>)
  endforeach()
endforeach()
real_test(collectives COMMAND ${pair} $<TARGET_FILE:gpu_collectives>)

if(NOT FARSIDE_NVCC OR FARSIDE_SANITIZE)
  farside_test(gpu.real.device_code LABELS real-gpu no-sanitizer
    COMMAND sh -c "echo skipped: device code needs nvcc, and no sanitizer && exit 77")
  return()
endif()

file(GLOB device_headers ${PROJECT_SOURCE_DIR}/include/farside*.h
                         ${PROJECT_SOURCE_DIR}/include/farside/device_*.h)
# This machine's own, since a driver that is older than nvcc cannot compile the code again.
execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
  OUTPUT_VARIABLE capability ERROR_QUIET TIMEOUT 20)
set(arch sm_75)
if(capability MATCHES "^([7-9]|[1-9][0-9])\\.([0-9])")
  set(arch sm_${CMAKE_MATCH_1}${CMAKE_MATCH_2})
  execute_process(COMMAND ${FARSIDE_NVCC} --list-gpu-code OUTPUT_VARIABLE known ERROR_QUIET)
  if(NOT known MATCHES "${arch}\n")
    set(arch sm_75)
  endif()
endif()
set(FARSIDE_CUDA_ARCH ${arch} CACHE STRING "nvcc's -arch")

# with_nvcc(OUTPUT SOURCE FLAGS...)
function(with_nvcc output source)
  set(strict $<$<BOOL:${FARSIDE_WERROR}>:-Werror=all-warnings>)
  add_custom_command(OUTPUT ${output} DEPENDS ${source} ${device_headers} kernel_code.h
    COMMAND ${FARSIDE_NVCC} -std=c++17 -arch=${FARSIDE_CUDA_ARCH} -Xcompiler=-Wall,-Wextra ${strict}
            -I${PROJECT_SOURCE_DIR}/include ${ARGN} ${source} -o ${output}
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

set(module ${CMAKE_CURRENT_BINARY_DIR}/kernel_code.fatbin)
set(halo ${CMAKE_CURRENT_BINARY_DIR}/gpu_halo)
set(rows ${CMAKE_CURRENT_BINARY_DIR}/gpu_rows)
set(linked -L${PROJECT_BINARY_DIR}/lib -lfarside -Xlinker=-rpath,${PROJECT_BINARY_DIR}/lib)
with_nvcc(${module} ${here}/kernel_code.c -x cu -fatbin)
with_nvcc(${halo} ${PROJECT_SOURCE_DIR}/examples/gpu_halo.cu ${linked})
with_nvcc(${rows} ${PROJECT_SOURCE_DIR}/bench/gpu_rows.cu ${linked})
add_custom_target(gpu_device_code ALL DEPENDS ${module} ${halo} ${rows})
add_dependencies(gpu_device_code farside)
add_dependencies(gpu_tests gpu_device_code)

foreach(way direct agent)
  real_test(kernels.${way} ENV ${way_${way}} COMMAND ${pair} $<TARGET_FILE:gpu_kernels> ${module})
  real_test(halo.${way} ENV ${way_${way}} COMMAND ${pair} ${halo})
endforeach()
real_test(death COMMAND $<TARGET_FILE:gpu_kernels> ${module} death)
real_test(benchmark COMMAND ${pair} ${rows})

# A program of its own, so that the rows above are there even if NVSHMEM does not start.
find_path(FARSIDE_NVSHMEM_INCLUDE_DIR nvshmem_host.h HINTS ENV NVSHMEM_HOME PATH_SUFFIXES include)
find_library(FARSIDE_NVSHMEM_LIBRARY nvshmem_host HINTS ENV NVSHMEM_HOME PATH_SUFFIXES lib)
if(FARSIDE_NVSHMEM_INCLUDE_DIR AND FARSIDE_NVSHMEM_LIBRARY)
  get_filename_component(folder ${FARSIDE_NVSHMEM_LIBRARY} DIRECTORY)
  with_nvcc(${rows}_nvshmem ${PROJECT_SOURCE_DIR}/bench/gpu_rows.cu ${linked} -DWITH_NVSHMEM
    -isystem ${FARSIDE_NVSHMEM_INCLUDE_DIR} -L${folder} -lnvshmem_host -Xlinker=-rpath,${folder})
  add_custom_target(gpu_beside_nvshmem DEPENDS ${rows}_nvshmem)
  add_dependencies(gpu_beside_nvshmem farside)
  add_dependencies(gpu_device_code gpu_beside_nvshmem)
  real_test(benchmark.nvshmem COMMAND ${pair} ${rows}_nvshmem)
endif()
