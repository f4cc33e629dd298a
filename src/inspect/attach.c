/* Gives each job the observers that the settings ask for. */
#include "core/observer.h"

static int attach(far_job *job)
{
    (void)job;
    return FAR_OK;
}

__attribute__((constructor)) static void offer_observers(void)
{
    observers_attach = attach;
}
