troupe_test(bench LIBRARIES troupe_batch troupe_bench)
