farside_unit_test(kernels SOURCES kernels.c FOLDERS base)
target_compile_options(unit_kernels PRIVATE -ffp-contract=off)
farside_test(unit.kernels.portable COMMAND unit_kernels ENV FARSIDE_KERNELS=portable LABELS unit)
