# Opens a package's files to every user, whatever the umask of the one who makes it. CMake before
# 3.19 does not run this.
execute_process(COMMAND chmod -R a+rX,go-w "${CPACK_TEMPORARY_DIRECTORY}")
