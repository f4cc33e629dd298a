# A few seconds of the soak, too few for a network's connections and buffers to have settled.
farside_test_program(soak soak.c $<TARGET_OBJECTS:support_world>)
farside_job_test(soak PROGRAM soak ARGS 200 PES 3 WAYS direct agent LABELS no-sanitizer)

farside_test_program(soak_peers peers.c $<TARGET_OBJECTS:support_world>)
farside_test(soak.peers.node COMMAND soak_peers 100 LABELS no-sanitizer)
farside_test(soak.peers.tcp COMMAND soak_peers 100 ENV FARSIDE_NODE_SIZE=1 LABELS no-sanitizer)

farside_test(example.block_store.node COMMAND block_store)
farside_test(example.block_store.tcp COMMAND block_store ENV FARSIDE_NODE_SIZE=1)
