# The copy and reduce kernels, the parser of settings, and the page that is generated from their table.
farside_unit_test(kernels SOURCES kernels.c FOLDERS base)
target_compile_options(unit_kernels PRIVATE -ffp-contract=off)
farside_test(unit.kernels.portable COMMAND unit_kernels ENV FARSIDE_KERNELS=portable LABELS unit)
farside_unit_test(settings SOURCES settings.c FOLDERS base)
farside_unit_test(environment SOURCES environment.c FOLDERS base)
farside_unit_test(number SOURCES number.c FOLDERS base)
farside_unit_test(sparse SOURCES sparse.c FOLDERS base)
farside_unit_test(spinlock SOURCES spinlock.c FOLDERS base)

add_executable(settings_page page.c)
target_link_libraries(settings_page PRIVATE farside_source)
set(page ${PROJECT_SOURCE_DIR}/docs/settings.md)
add_custom_target(update_settings_page COMMAND settings_page > ${page} VERBATIM)
farside_test(settings.page COMMAND sh -c [[
  "$0" | diff -u "$1" - || ! echo "Build the target update_settings_page to renew this page."
]] $<TARGET_FILE:settings_page> ${page})
