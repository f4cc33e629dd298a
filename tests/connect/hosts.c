/* Two hosts, which are network namespaces with one link between them. Nothing is set to make that
 * work. */
#include "connect/common.h"
#include "support/census.h"
#include <sched.h>

enum { SERVER, CLIENT };
enum { BEFORE_LINK, BY_DEFAULT, CONFINED };

#define RUN(...)                                                     \
    do {                                                             \
        char command_[128];                                          \
        snprintf(command_, sizeof command_, __VA_ARGS__);            \
        CHECK_EQUAL(system(command_), 0); /* NOLINT(cert-env33-c) */ \
    } while (0)

static void publish_from_new_job(int place)
{
    join_alone();
    publish_at(place, make_region(place, MIB, NULL, NULL));
}

static void make_link(void)
{
    troupe_meet();
    if (rank == SERVER)
        RUN("ip link add name wire type veth peer name wire netns %d", stage->pids[CLIENT]);
    troupe_meet();
    RUN("ip address add 10.77.0.%d/24 dev wire && ip link set wire up", 1 + rank);
    troupe_meet();
}

static far_region *check_reaches(int place)
{
    static unsigned char bytes[MIB];
    far_region *region = connect_to(place);
    CHECK_OK(far_get(NULL, region, 0, 0, bytes, MIB, NULL));
    check_pattern(bytes, place, 0, MIB);
    return region;
}

static void serve(void)
{
    publish_from_new_job(BEFORE_LINK);
    check_reaches(BEFORE_LINK);
    make_link();
    setenv("FARSIDE_INTERFACE", "lo", 1);
    publish_from_new_job(CONFINED);
    unsetenv("FARSIDE_INTERFACE");
    publish_from_new_job(BY_DEFAULT);
    await_cue(1);
    long descriptors = census_descriptors();
    RUN("ip address flush dev wire");
    stage->cue = 2;
    AWAIT(census_descriptors() < descriptors); /* the silent client is dropped */

    /* A process on the same host needs only loopback, even if it may not use the Unix socket. */
    setenv("FARSIDE_NODE_SIZE", "1", 1);
    join_alone();
    check_reaches(BY_DEFAULT);
    await_cue(3);
}

static void use(void)
{
    far_region *region;
    far_region_info info;
    make_link();
    join_alone();
    CHECK_FAILS(try_connect(BEFORE_LINK, PATIENCE, &region), FAR_ERR_DESCRIPTOR, "another host");
    CHECK_FAILS(try_connect(CONFINED, PATIENCE, &region), FAR_ERR_DESCRIPTOR, "another host");
    region = check_reaches(BY_DEFAULT);
    CHECK_OK(far_region_query(region, 0, &info));
    CHECK_EQUAL(info.way, FAR_WAY_WIRE);
    stage->cue = 1;
    await_cue(2);
    CHECK_EQUAL(far_get(NULL, region, 0, 0, &(char){0}, 1, NULL), FAR_ERR_PEER);
    stage->cue = 3;
    leave();
}

static void hosts(void)
{
    CHECK(rank == SERVER || unshare(CLONE_NEWNET) == 0);
    RUN("ip link set lo up");
    setenv("FARSIDE_TIMEOUT", "3", 1);
    if (rank == SERVER)
        serve();
    else
        use();
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {{"hosts", hosts, 2, NOBODY}, {0}};
    return run_case(cases, argc, argv);
}
