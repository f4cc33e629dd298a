# The tests of a build with a sanitizer. Each program runs there, but not in every variant, since a
# sanitizer learns most from the first. The Makefile leaves out the labels that are given here.

# These run the same code of ours as other tests do: on another provider, under another MPI, for
# longer, or on nodes of one process, where nodes of two use both the ring and the network.
string(JOIN | repeated_tests "\\.rxm$" "^net.slow_link.(ofi|ucx)" "\\.(ofi|ucx)1(\\.|$)"
  ^nvshmem.collectives.ucx2 "^mpi.mpich.*(network|ucx2|lazy)$" ^rma.crowd.ten_million
  ^connect.hosts "^connect.*local$")

# These have one thread in each process, or the same threads as another test has.
string(JOIN | tests_without_new_threads
  ^unit.kernels ^unit.arena "^memory.pool.*old_kernel" ^boot.two_hosts ^boot.with_hosts
  ^tools.launch ^tools.wrappers "^collective.*nodes_of_(9|1.direct.5)" ^profile.counts.direct ^profile.files
  ^boot.one_node.openmpi ^lazy.exposure ^lazy.model "^(job.regions|rma.model).direct"
  "^transport.traffic.(like_cxi|like_omni_path|without_)")

# These meet each module with several threads at once.
set(tests_for_every_network "threads|contexts|crowd")

function(label_for_sanitizers name labels)
  if(NOT FARSIDE_SANITIZE)
    return()
  elseif(name MATCHES "${repeated_tests}")
    list(APPEND ${labels} no-sanitizer)
  elseif(name MATCHES "${tests_without_new_threads}")
    list(APPEND ${labels} no-tsan)
  endif()
  set(${labels} "${${labels}}" PARENT_SCOPE)
endfunction()

# The code above the modules is the same on every network, and the modules have suites of their own.
# So a job test takes one of its networks, and the others are returned. Its name decides which, so
# that the tests spread over them, and the two sanitized builds take different ones.
function(unsanitized_networks name ways result)
  list(FILTER ways INCLUDE REGEX "^(tcp[12]|ofi2|ucx2)$")
  list(LENGTH ways count)
  if(NOT FARSIDE_SANITIZE OR FARSIDE_TEST_EVERYTHING OR count EQUAL 0
     OR name MATCHES "${tests_for_every_network}")
    set(ways)
  else()
    string(LENGTH ${name} turn)
    if(FARSIDE_SANITIZE MATCHES thread)
      math(EXPR turn "${turn} + 1")
    endif()
    math(EXPR turn "${turn} % ${count}")
    list(REMOVE_AT ways ${turn})
  endif()
  set(${result} ${ways} PARENT_SCOPE)
endfunction()
