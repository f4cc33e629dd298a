# Fills the source archive. Its parts are named, because a checkout may also hold build folders and
# programs under any name.
file(GLOB parts RELATIVE ${CPACK_FARSIDE_SOURCE_DIR} ${CPACK_FARSIDE_SOURCE_DIR}/*.md
  ${CPACK_FARSIDE_SOURCE_DIR}/.clang-*)
foreach(part ${parts} CMakeLists.txt Makefile pyproject.toml setup.py .ci .gitignore bench cmake docs
             examples include src tests tools)
  file(COPY ${CPACK_FARSIDE_SOURCE_DIR}/${part} DESTINATION ${CPACK_TEMPORARY_DIRECTORY}
    PATTERN __pycache__ EXCLUDE PATTERN .mypy_cache EXCLUDE)
endforeach()
