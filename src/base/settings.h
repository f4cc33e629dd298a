/* The table of settings, from which the parser, `farside info` and docs/settings.md are made. */
#ifndef FARSIDE_BASE_SETTINGS_H
#define FARSIDE_BASE_SETTINGS_H

#include "base/compiler.h"
#include <stdio.h>

/* A choice's value is its position among the words that the table lists. */
enum { WAY_AUTO, WAY_AGENT };
enum { ADOPT_AUTO, ADOPT_ALWAYS, ADOPT_NEVER };
enum { LAUNCHER_AUTO, LAUNCHER_NONE, LAUNCHER_OSHRUN, LAUNCHER_PMI, LAUNCHER_PMIX };
enum { KERNELS_AUTO, KERNELS_PORTABLE };
enum { ATOMICS_AUTO, ATOMICS_CPU, ATOMICS_CARD };
enum { USE_CUDA_AUTO, USE_CUDA_ON, USE_CUDA_OFF };
enum { TRANSPORT_AUTO, TRANSPORT_OFI, TRANSPORT_UCX, TRANSPORT_TCP };

/* X(field, variable, kind, choices, default, meaning). The kinds, and their fields' types:
 * SWITCH (bool; on/off, 1/0, yes/no, true/false), PRESENT (bool; set to anything), CHOICE (int),
 * NUMBER (int; not negative), SIZE (size_t) and TEXT (const char *).
 * A SHMEM_ variable may also be spelt SMA_. */
#define SETTINGS(X)                                                                           \
    X(way, "FARSIDE_WAY", CHOICE, "auto|agent", "auto",                                       \
      "agent sends every put, get and atomic through the target's agent")                     \
    X(xpmem, "FARSIDE_XPMEM", SWITCH, "", "on",                                               \
      "map neighbours' existing memory by XPMEM, where the node has it")                      \
    X(adopt, "FARSIDE_ADOPT", CHOICE, "auto|always|never", "auto",                            \
      "whether existing memory is made direct: when asked for or earned, at once, or never")  \
    X(adopt_min, "FARSIDE_ADOPT_MIN", SIZE, "", "64k",                                        \
      "the least that FAR_REGION_UNDISTURBED alone adopts")                                   \
    X(huge_pages, "FARSIDE_HUGE_PAGES", SWITCH, "", "on",                                     \
      "give shared memory huge pages once it is filled")                                      \
    X(inline_calls, "FARSIDE_INLINE", SWITCH, "", "on",                                       \
      "off sends the inline calls of shmem.h into the library")                               \
    X(kernels, "FARSIDE_KERNELS", CHOICE, "auto|portable", "auto",                            \
      "portable copies and reduces without the processor's newer instructions")               \
    X(launcher, "FARSIDE_LAUNCHER", CHOICE, "auto|none|oshrun|pmi|pmix", "auto",              \
      "how a process finds its job; none runs it alone")                                      \
    X(c_compiler, "FARSIDE_CC", TEXT, "", "cc", "the compiler that oshcc runs")               \
    X(cxx_compiler, "FARSIDE_CXX", TEXT, "", "c++", "the compiler that oshc++ runs")          \
    X(fortran_compiler, "FARSIDE_FC", TEXT, "", "gfortran -fcray-pointer -std=legacy",        \
      "the compiler that oshfort runs")                                                       \
    X(node_size, "FARSIDE_NODE_SIZE", NUMBER, "", "0",                                        \
      "treat every so many processes as a node of their own; 0 uses the real nodes")          \
    X(transport, "FARSIDE_TRANSPORT", CHOICE, "auto|ofi|ucx|tcp", "auto",                     \
      "what joins the nodes; auto takes RDMA hardware, else tcp")                             \
    X(interface, "FARSIDE_INTERFACE", TEXT, "", "",                                           \
      "the network interface or card to use, such as eth0, or cards, such as mlx5_0,mlx5_2")  \
    X(address_table, "FARSIDE_ADDRESS_TABLE", SIZE, "", "4m",                                 \
      "the largest table of addresses under PMIx; beyond it each is fetched on first use")    \
    X(timeout, "FARSIDE_TIMEOUT", NUMBER, "", "120",                                          \
      "seconds of silence after which a process on another node counts as dead; 0 is never")  \
    X(ports, "FARSIDE_PORTS", NUMBER, "", "4",                                                \
      "how many threads of a process, up to 8, send through a network endpoint of their own") \
    X(rails, "FARSIDE_RAILS", NUMBER, "", "2",                                                \
      "over how many equally near cards, up to 4, a large put or get is striped")             \
    X(routing, "FARSIDE_ROUTING", SWITCH, "", "on",                                           \
      "OpenSHMEM's small writes to many PEs pass through one PE of each node")                \
    X(wire_min, "FARSIDE_WIRE_MIN", SIZE, "", "128k",                                         \
      "the smallest put or get whose own buffer is registered for RMA")                       \
    X(atomics, "FARSIDE_ATOMICS", CHOICE, "auto|cpu|card", "auto",                            \
      "whose atomics serve other nodes; auto takes the card's only if they are coherent")     \
    X(cuda, "FARSIDE_CUDA", CHOICE, "auto|on|off", "auto",                                    \
      "whether a pointer may be a GPU's; with auto, once the process has started CUDA")       \
    X(mpi_report, "FARSIDE_MPI_REPORT", PRESENT, "", "",                                      \
      "MPI_Finalize prints who served each window, by which way, and why")                    \
    X(check, "FARSIDE_CHECK", SWITCH, "", "off",                                              \
      "look for races, deadlock, stray accesses and collectives that disagree")               \
    X(lazy, "FARSIDE_LAZY", TEXT, "", "",                                                     \
      "on, or a seed: operations take effect as late as they may")                            \
    X(profile, "FARSIDE_PROFILE", TEXT, "", "",                                               \
      "write a page on traffic and waiting to this file")                                     \
    X(trace, "FARSIDE_TRACE", TEXT, "", "", "write a timeline for Perfetto to this file")     \
    X(symmetric_size, "SHMEM_SYMMETRIC_SIZE", SIZE, "", "0",                                  \
      "the least room for the symmetric heap, which grows by itself")                         \
    X(print_version, "SHMEM_VERSION", PRESENT, "", "", "print the version at start-up")       \
    X(print_info, "SHMEM_INFO", PRESENT, "", "", "print the settings at start-up")            \
    X(debug, "SHMEM_DEBUG", PRESENT, "", "", "say how the job is set up, and why allocations fail")

/* This is not a setting: oshrun uses it to pass each process its rank and the job's board. */
#define OSHRUN_VARIABLE "FARSIDE_OSHRUN"

#define SETTING_TYPE_SWITCH bool
#define SETTING_TYPE_PRESENT bool
#define SETTING_TYPE_CHOICE int
#define SETTING_TYPE_NUMBER int
#define SETTING_TYPE_SIZE size_t
#define SETTING_TYPE_TEXT const char *
#define SETTING_FIELD(field, variable, kind, choices, fallback, meaning) SETTING_TYPE_##kind field;

struct settings {
    SETTINGS(SETTING_FIELD)
};

/* Reads the environment as it is now. A bad value leaves its default in place, and the first is
 * reported as FAR_ERR_SETTING with the variable's name. */
int settings_read(struct settings *settings);
bool settings_ask_for_lazy(const struct settings *settings);
/* Warns of each FARSIDE_ variable that is no setting, with the nearest name that is. */
void settings_warn_of_unknown(void);
/* Every setting, with its value and meaning. */
void settings_print(FILE *stream);

#endif
