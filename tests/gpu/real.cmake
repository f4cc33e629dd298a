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
real_test(streams.one_queue ENV ${one_queue} COMMAND ${pair} $<TARGET_FILE:gpu_streams>)
real_test(late COMMAND ${pair} $<TARGET_FILE:gpu_late>)
real_test(collectives COMMAND ${pair} $<TARGET_FILE:gpu_collectives>)

if(NOT FARSIDE_NVCC_WORKS OR FARSIDE_SANITIZE)
  farside_test(gpu.real.device_code LABELS real-gpu no-sanitizer
    COMMAND sh -c "echo skipped: device code needs nvcc, and no sanitizer && exit 77")
  return()
endif()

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

# With no GPU, the tests' device code is only compiled, so it need not be optimised.
set(FARSIDE_CUDA_HASTE "" CACHE INTERNAL "")
execute_process(COMMAND ${FARSIDE_NVCC} --help OUTPUT_VARIABLE options ERROR_QUIET)
if(NOT capability MATCHES "^[0-9]" AND NOT FARSIDE_TEST_GPU_ONLY AND options MATCHES --Ofast-compile)
  set(FARSIDE_CUDA_HASTE --Ofast-compile=max CACHE INTERNAL "")
endif()

# with_nvcc(OUTPUT SOURCE FLAGS...)
function(with_nvcc output source)
  set(strict $<$<BOOL:${FARSIDE_WERROR}>:-Werror=all-warnings>)
  file(GLOB_RECURSE headers ${PROJECT_SOURCE_DIR}/include/*.h)
  add_custom_command(OUTPUT ${output} DEPENDS ${source} ${headers}
    COMMAND ${FARSIDE_NVCC} -std=c++17 -arch=${FARSIDE_CUDA_ARCH} -Xcompiler=-Wall,-Wextra ${strict}
            ${FARSIDE_CUDA_HASTE} -I${PROJECT_SOURCE_DIR}/include ${source} ${ARGN} -o ${output}
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

set(module ${CMAKE_CURRENT_BINARY_DIR}/kernel_code.fatbin)
set(halo ${CMAKE_CURRENT_BINARY_DIR}/gpu_halo)
set(rows ${CMAKE_CURRENT_BINARY_DIR}/gpu_rows)
set(linked -L${PROJECT_BINARY_DIR}/lib -lfarside -Xlinker=-rpath,${PROJECT_BINARY_DIR}/lib)
with_nvcc(${module} ${here}/kernel_code.c -x cu -fatbin)
add_custom_command(OUTPUT ${module} APPEND DEPENDS kernel_code.h)
with_nvcc(${halo} ${PROJECT_SOURCE_DIR}/examples/gpu_halo.cu ${linked})
with_nvcc(${rows} ${PROJECT_SOURCE_DIR}/bench/gpu_rows.cu ${linked})
add_custom_target(gpu_device_code ALL DEPENDS ${module} ${halo} ${rows})
add_dependencies(gpu_device_code farside)
add_dependencies(gpu_tests gpu_device_code)

foreach(way direct agent)
  real_test(kernels.${way} ENV ${way_${way}} COMMAND ${pair} $<TARGET_FILE:gpu_kernels> ${module})
  real_test(halo.${way} ENV ${way_${way}} COMMAND ${pair} ${halo})
endforeach()
real_test(kernels.one_queue ENV ${one_queue} COMMAND ${pair} $<TARGET_FILE:gpu_kernels> ${module})
real_test(death COMMAND $<TARGET_FILE:gpu_kernels> ${module} death)
real_test(benchmark COMMAND ${pair} ${rows})
