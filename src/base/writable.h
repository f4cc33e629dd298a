/* Finding out early whether a file can be written later. */
#ifndef FARSIDE_BASE_WRITABLE_H
#define FARSIDE_BASE_WRITABLE_H

/* Checks the settings' profile and trace, where they are not empty. No file is changed or left. */
int writable_check_reports(const char *profile, const char *trace);

#endif
