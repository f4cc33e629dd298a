/* Carries the PEs' output to oshrun's own, in whole lines. It has a thread to itself, so that a
 * slow reader holds back the PEs that write, but never the watch over the job. */
#ifndef FARSIDE_OSHRUN_OUTPUT_H
#define FARSIDE_OSHRUN_OUTPUT_H

#include "options.h"

int output_prepare(const struct options *options);
/* Gives what the PE should have in place of `descriptor`, 1 or 2. The caller closes it, unless it
 * is `descriptor` itself. */
int output_connect(int pe, int descriptor);
/* Call after the last fork. */
int output_start(void);
/* Writes what is left, waiting for the reader at most `patience_ns` (negative: no limit). Returns
 * an error if output was lost for any reason but that the reader went away. */
int output_finish(int64_t patience_ns);
/* Whether the reader has gone, as `head` does. The PEs that write then get SIGPIPE. */
bool output_lost_its_reader(void);
/* After output_finish: says it on a line of its own, unless standard error is what has stalled. */
void output_say(const char *message);

#endif
