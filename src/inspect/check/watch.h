/* The checker's hooks, as in struct observer. */
#ifndef FARSIDE_INSPECT_CHECK_WATCH_H
#define FARSIDE_INSPECT_CHECK_WATCH_H

#include "inspect/check/checker.h"

int watch_posting(struct observer *observer, const struct posting *posting);
void watch_beginning(struct observer *observer, const struct event *event);
void watch_end(struct observer *observer, const struct event *event, int status);
void watch_wait(struct observer *observer, const struct waiter *waiter, enum wait_phase phase,
                const struct event *event);

#endif
