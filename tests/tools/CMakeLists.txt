troupe_test(bench LIBRARIES troupe_bench)
