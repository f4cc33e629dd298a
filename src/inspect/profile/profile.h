/* The profiler: counts and times a job's calls, and writes a page and a trace when it is left. */
#ifndef FARSIDE_INSPECT_PROFILE_PROFILE_H
#define FARSIDE_INSPECT_PROFILE_PROFILE_H

#include <farside.h>

/* Collective. Does nothing unless the settings name a file. */
int profile_attach(far_job *job);

#endif
