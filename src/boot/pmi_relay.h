/* Lets an MPI start after Farside under Slurm, whose PMI-1 never answers a second init. */
#ifndef FARSIDE_BOOT_PMI_RELAY_H
#define FARSIDE_BOOT_PMI_RELAY_H

/* Makes `inherited` lead to a thread, which answers an init itself and passes all else on to
 * `connection`. It reads from there only while the MPI waits for a reply. */
int pmi_relay_start(int inherited, int connection);

#endif
