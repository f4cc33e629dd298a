# Each way of getting Farside, used from outside the checkout as docs/install.md describes it.
if(NOT CMAKE_CROSSCOMPILING)
  farside_script_tests(package packages.py Install Examples Static Packages Source TIMEOUT 600
    ENV CMAKE=${CMAKE_COMMAND} HAS_LIBDW=$<BOOL:${LIBDW_INCLUDE_DIR}>
        UMASK=$<IF:$<VERSION_LESS:${CMAKE_VERSION},3.19>,022,077>)
endif()
