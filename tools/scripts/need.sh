#!/bin/sh
# need.sh GROUP...: makes sure that the machine has what these groups of the table below need.
# On Debian and Ubuntu it installs what is missing; elsewhere it names it.
set -eu

has() {
    command -v "$1" >/dev/null 2>&1
}

has_header() {
    echo "#include <$1>" | ${CC:-cc} -E -x c - >/dev/null 2>&1
}

required=
optional=

# need PACKAGE TEST...: Debian's name for what is missing if the test fails.
need() {
    package=$1
    shift
    "$@" || required="$required $package"
}

# The same, for what the group can do without.
want() {
    package=$1
    shift
    "$@" || optional="$optional $package"
}

survey() {
    case $1 in
    build)
        need gcc has_compiler
        need libc6-dev has_header stdio.h
        need cmake has cmake
        want libhwloc-dev has_header hwloc.h
        want libdw-dev has_header elfutils/libdwfl.h
        want libpmix-dev has_pmix
        want lowdown has lowdown
        want python3-dev has_headers_for_python
        ;;
    test)
        need g++ has c++
        need libcmocka-dev has_header cmocka.h
        need python3 has python3
        want libfabric-dev has_header rdma/fabric.h
        want libucx-dev has_header ucp/api/ucp.h
        want clang has clang
        want git has git
        want pkg-config has pkg-config
        want groff-base has groff
        want openmpi-bin has mpirun.openmpi
        want libopenmpi-dev has_package libopenmpi-dev
        want mpich has mpiexec.hydra
        want libmpich-dev has_package libmpich-dev
        want gfortran has gfortran
        for name in python3-dev python3-numpy python3-pip python3-setuptools python3-wheel; do
            want $name has_package $name
        done
        want python3-mpi4py has_package python3-mpi4py
        want valgrind has valgrind
        want libjemalloc2 has_package libjemalloc2
        want iproute2 has ip
        want spin has spin
        ;;
    rdma)
        for name in qemu-system-x86 busybox-static cpio kmod iproute2 ibverbs-providers; do
            need $name has_package $name
        done
        # The guest's kernel is downloaded, by any user, in the version that apt's lists name.
        has_fresh_lists || { can_install && apt_get update; } || true
        ;;
    ci)
        need make has make
        ;;
    aarch64)
        need python3 has python3
        need gcc-aarch64-linux-gnu has aarch64-linux-gnu-gcc
        need libc6-dev-arm64-cross test -f /usr/aarch64-linux-gnu/include/stdio.h
        need qemu-user has qemu-aarch64
        ;;
    lint)
        for program in clang clang-format clang-tidy shellcheck mypy; do
            need $program has $program
        done
        need python3-dev has_headers_for_python
        need python3-numpy has_numpy
        ;;
    fuzz)
        need clang has clang
        need libclang-rt-dev has_libfuzzer
        ;;
    bench)
        need python3 has python3
        want python3-numpy has_numpy
        want openmpi-bin has mpirun.openmpi
        want libopenmpi-dev has mpicc.openmpi
        want mpich has mpiexec.hydra
        want libmpich-dev has mpicc.mpich
        want ucx-utils has ucx_perftest
        ;;
    *)
        echo "need.sh: there is no group $1" >&2
        exit 2
        ;;
    esac
}

has_compiler() {
    ${CC:-cc} --version >/dev/null 2>&1
}

has_package() {
    dpkg-query -W -f '${Status}' "$1" 2>/dev/null | grep -q 'ok installed'
}

has_libfuzzer() {
    echo 'int LLVMFuzzerTestOneInput;' | clang -fsanitize=fuzzer -x c -o /dev/null - >/dev/null 2>&1
}

has_fresh_lists() {
    [ -n "$(find /var/lib/apt/lists -name '*Packages*' -cmin -1440 2>/dev/null)" ]
}

# A machine with no Python needs none.
has_headers_for_python() {
    ! has python3 ||
        [ -f "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h" ]
}

has_numpy() {
    has_package python3-numpy || python3 -c 'import numpy' 2>/dev/null
}

has_pmix() {
    has_header pmix.h || has_package libpmix-dev
}

apt_get() {
    if [ "$(id -u)" = 0 ]; then
        DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 "$@"
    else
        sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 "$@"
    fi
}

# Most accounts on a cluster have sudo but no right to use it, so only a required package is worth
# asking for a password.
can_install() {
    has apt-get || return 1
    [ "$(id -u)" = 0 ] || { has sudo && { [ -n "$required" ] || sudo -n true 2>/dev/null; }; }
}

install_packages() {
    echo "Installing what is missing, with apt-get: $*"
    apt_get update || echo "apt-get update failed; trying with the lists that are here" >&2
    apt_get install -y --no-install-recommends "$@" >/dev/null
}

for group in "$@"; do
    survey "$group"
done
[ -n "$required$optional" ] || exit 0

# shellcheck disable=SC2086 # lists of words
if can_install && install_packages $required $optional; then
    exit 0
fi
if [ -n "$optional" ]; then
    echo "Not installed, and optional (by Debian's names):$optional" >&2
fi
if [ -n "$required" ]; then
    echo "Please install these (by Debian's names), and try again:$required" >&2
    exit 1
fi
