/* The checker, as the rest of src/inspect sees it. */
#ifndef FARSIDE_INSPECT_CHECK_CHECK_H
#define FARSIDE_INSPECT_CHECK_CHECK_H

#include <farside.h>

/* Collective. */
int check_attach(far_job *job);

#endif
