troupe_test(metrics EXCEPT "loggers/[^/]+" LIBRARIES troupe_metrics)
troupe_test(loggers SOURCES loggers/*_test.cpp LIBRARIES troupe_metrics)
