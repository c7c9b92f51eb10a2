troupe_test(
  bench
  SOURCES bench_figures_test.cpp bench_input_test.cpp bench_reply_test.cpp
  LIBRARIES troupe_load)
