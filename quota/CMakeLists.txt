add_library(berth_quota STATIC limits.c)
